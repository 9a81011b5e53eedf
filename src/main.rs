//! The `tosaic` command.

fn main() -> std::process::ExitCode {
    tosaic::cli::main()
}
