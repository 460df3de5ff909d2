//! Asks an agent to propose setup and checks from a repository's CI files, and verifies them like drover's own guess.

use anyhow::{Result, bail};
use drover::{
    settings::Settings,
    v1::{Agent, Lease, Outcome, RunAgent, lease::Action},
};

use super::{Trial, Verdict};
use crate::{
    output,
    repo::detect::{Check, Detected},
};

const PROPOSAL: &str = "plan/drover.toml";
const TRIES: usize = 2;
const MAX_USD_PER_TRY: f64 = 2.0;

const PROMPT: &str = r#"Work out how this repository is set up and tested. Read its CI files first (.github/workflows, .gitlab-ci.yml and
the like), then its README and build files. Change nothing in the repository.

Write the file ../plan/drover.toml, with these keys and no others:

    setup = ["a command that installs the dependencies"]
    setup_when = ["each file that setup depends on"]
    checks = ["a command that runs the real test suite"]

- Each command runs in its own `sh -c`, at the root of a fresh clone, without root's rights.
- Setup installs into the clone or the home folder. Give Python its own environment, in .venv.
- Leave `setup_when` out if setup builds or generates anything from the source.
- The checks must pass on this commit, and fail when the source is broken.
"#;

impl Trial<'_> {
    /// Replaces `guess`, which did not work because of `failure`, with the agent's last proposal.
    pub async fn of_proposal(&self, agent: &Agent, guess: &mut Detected, mut failure: String) -> Result<Verdict> {
        for _ in 0..TRIES {
            output::note(&format!("Asking {} to propose settings", agent.title()));
            let prompt = format!(
                "{PROMPT}\nThese settings were tried:\n\n{}\nThey do not work: {failure}\n",
                guess.commands_as_toml()
            );
            let verdict = match self.propose(agent, prompt).await? {
                Ok(proposal) => {
                    *guess = proposal;
                    self.of_guess(guess).await?
                }
                Err(failure) => Err(failure),
            };
            match verdict {
                Ok(proof) => return Ok(Ok(proof)),
                Err(newer) => failure = newer,
            }
        }
        Ok(Err(failure))
    }

    /// Takes only `setup`, `setup_when` and `checks` from the proposal. Other keys, such as `before_job`, would run
    /// outside the sandbox.
    async fn propose(&self, agent: &Agent, prompt: String) -> Result<Result<Detected, String>> {
        let run =
            RunAgent { agent: Some(agent.clone()), prompt, max_cost_usd: Some(MAX_USD_PER_TRY), ..RunAgent::default() };
        let lease = self.lease(&Settings::default(), "propose", Action::RunAgent(run));
        let result = self.job.run(Lease { outputs: vec![PROPOSAL.into()], ..lease }).await?;
        if result.outcome() != Outcome::Succeeded {
            bail!("the agent proposed nothing: {}", result.message);
        }
        let Some(written) = result.artefacts.first() else {
            return Ok(Err(format!("the agent did not write ../{PROPOSAL}")));
        };
        Ok(match Settings::parse(&String::from_utf8_lossy(&written.content)) {
            Err(error) => Err(format!("the agent's proposal is not valid: {error}")),
            Ok(settings) if settings.checks.is_empty() => Err("the agent proposed no check".into()),
            Ok(Settings { setup, setup_when, checks, .. }) => {
                let checks =
                    checks.into_iter().map(|check| Check { run: check.run, report: check.report, is_optional: false });
                Ok(Detected {
                    setup,
                    setup_when: Some(setup_when).filter(|files| !files.is_empty()),
                    checks: checks.collect(),
                })
            }
        })
    }
}
