//! The supervisor, with a loop whose passes the test scripts, on a clock that moves only when all else waits.

use tokio::{sync::mpsc, time::Instant};

use super::{supervisor::MOST_PANICS, *};

/// `None` is a panic.
type Outcome = Option<Result<Next, StoreError>>;

struct Scripted {
    outcomes: std::vec::IntoIter<Outcome>,
    passes: mpsc::UnboundedSender<Instant>,
}

#[async_trait]
impl Loop for Scripted {
    fn topic(&self) -> Topic {
        Topic::Projects
    }

    async fn tick(&mut self) -> Result<Next, StoreError> {
        self.passes.send(Instant::now()).unwrap();
        self.outcomes.next().unwrap_or(Some(Ok(Next::WhenWoken))).expect("a scripted panic")
    }
}

fn start(outcomes: Vec<Outcome>) -> (Runtime, mpsc::UnboundedReceiver<Instant>) {
    let (runtime, (passes, seen)) = (Runtime::default(), mpsc::unbounded_channel());
    runtime.supervise(Box::new(Scripted { outcomes: outcomes.into_iter(), passes }));
    (runtime, seen)
}

#[tokio::test(start_paused = true)]
async fn a_loop_polls_often_only_without_notify_and_is_woken_between_polls() {
    let (runtime, mut passes) = start(vec![Some(Ok(Next::Poll)); 4]);
    let mut last = passes.recv().await.unwrap();
    let mut gap = async || {
        let previous = std::mem::replace(&mut last, passes.recv().await.unwrap());
        (last - previous).as_millis()
    };
    assert_eq!(gap().await, 500);
    runtime.wakeups.set_has_notify(true);
    assert_eq!([gap().await, gap().await], [50, 10_000]);
    (0..9).for_each(|_| runtime.wakeups.wake(Topic::Projects));
    assert_eq!(gap().await, 50);
}

#[tokio::test(start_paused = true)]
async fn a_panic_or_a_lost_database_is_unhealthy_until_a_pass_succeeds() {
    for failure in [None, Some(Err(StoreError::Unavailable("down".into())))] {
        let (runtime, passes) = start(vec![failure]);
        runtime.health.becomes(false).await;
        runtime.health.becomes(true).await;
        assert_eq!(passes.len(), 2);
    }
}

#[tokio::test(start_paused = true)]
async fn the_server_gives_up_on_a_loop_that_keeps_panicking_or_an_essential_task_that_ends() {
    let (runtime, _passes) = start(vec![None; MOST_PANICS as usize]);
    assert_eq!(runtime.health.fatal_error().await, "the projects loop keeps panicking");

    let runtime = Runtime::default();
    runtime.spawn_essential("engine", async { panic!("a scripted panic") });
    assert_eq!(runtime.health.fatal_error().await, "the engine has stopped");
}
