//! `drover-worker`. Its code is in the library, where tests and fuzzers can reach it.

fn main() -> std::process::ExitCode {
    drover::worker::main()
}
