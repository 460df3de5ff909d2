//! `drover-server`. Its code is in the library, where tests and fuzzers can reach it.

fn main() -> std::process::ExitCode {
    drover::server::main()
}
