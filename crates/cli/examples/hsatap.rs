//! The tool without the shim's build, for quick work on the commands that read traces.

fn main() -> std::process::ExitCode {
    hsatap_cli::main(hsatap_cli::Library::Beside)
}
