fn main() -> std::process::ExitCode {
    ebbway::main(&ebbway::Customs::default())
}
