fn main() -> std::process::ExitCode {
    outrigger::run()
}
