//! Real servers, on loopback, for as long as a test needs them.

use std::{
    fs::{self, File},
    io::{Read, Write},
    net::{TcpListener, TcpStream},
    path::{Path, PathBuf},
    process::{Child, ChildStdin, Command, ExitStatus, Stdio},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};

const PATIENCE: Duration = Duration::from_secs(120);

pub fn free_port() -> Result<u16> {
    Ok(TcpListener::bind("127.0.0.1:0")?.local_addr()?.port())
}

/// A command from a line whose words have no spaces, to be run in `folder`.
pub fn command(folder: &Path, line: &str) -> Command {
    let mut words = line.split_whitespace();
    let mut command = Command::new(words.next().unwrap_or_default());
    command.args(words).current_dir(folder);
    command
}

/// The standard output of a command that must succeed.
pub fn output(command: &mut Command) -> Result<String> {
    let output = command.output().with_context(|| missing(command))?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}

fn missing(command: &Command) -> String {
    format!("cannot start {:?}; `make test` installs it", command.get_program())
}

/// Writes a self-signed `cert.pem` for loopback, and its `key.pem`.
pub const CERTIFICATE: &str = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -keyout key.pem -out cert.pem -addext subjectAltName=IP:127.0.0.1";

pub fn make_certificate(folder: &Path) -> Result<()> {
    output(&mut command(folder, CERTIFICATE)).map(drop)
}

/// Waits until `probe` gives something, and returns that.
pub fn eventually<T>(what: &str, mut probe: impl FnMut() -> Result<Option<T>>) -> Result<T> {
    let started = Instant::now();
    loop {
        if let Some(found) = probe()? {
            return Ok(found);
        }
        ensure!(started.elapsed() < PATIENCE, "gave up waiting for {what}");
        thread::sleep(Duration::from_millis(100));
    }
}

/// A process that is killed when this is dropped.
pub struct Server {
    child: Child,
    log: PathBuf,
}

impl Server {
    /// Its standard input stays open for as long as this process lives.
    pub fn start(command: &mut Command, log: &Path) -> Result<Self> {
        let file = File::options().create(true).append(true).open(log)?;
        let child = command.stdin(Stdio::piped()).stdout(file.try_clone()?).stderr(file).spawn();
        Ok(Self { child: child.with_context(|| missing(command))?, log: log.into() })
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap_or_default()
    }

    pub fn await_ready(&mut self, mut is_ready: impl FnMut() -> bool) -> Result<()> {
        let waited = eventually("a server", || {
            ensure!(self.child.try_wait()?.is_none(), "the server has ended");
            Ok(is_ready().then_some(()))
        });
        waited.with_context(|| self.log())
    }

    pub fn await_log(&self, text: &str) -> Result<()> {
        eventually(text, || Ok(self.log().contains(text).then_some(())))
    }

    /// The rest of the last line of the log that has `text`, once there is one.
    pub fn logged_after(&self, text: &str) -> Result<String> {
        self.await_log(text)?;
        Ok(self.log().rsplit(text).next().and_then(|rest| rest.lines().next()).unwrap_or_default().into())
    }

    /// Asks a process of Ebbway's, at the address that it has logged.
    pub fn get(&self, path: &str) -> Result<String> {
        let address = self.logged_after("metrics on ")?;
        let (mut stream, mut answer) = (TcpStream::connect(address)?, String::new());
        stream.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes())?;
        stream.read_to_string(&mut answer)?;
        Ok(answer)
    }

    /// The sum over the series of a metric that have `label`.
    pub fn metric(&self, name: &str, label: &str) -> Result<f64> {
        let text = self.get("/metrics")?;
        let series =
            text.lines().filter(|line| line.split(['{', ' ']).next() == Some(name) && line.contains(label));
        series.map(|line| Ok(line.rsplit(' ').next().unwrap_or_default().parse::<f64>()?)).sum()
    }

    /// Its standard input.
    pub fn input(&mut self) -> Option<ChildStdin> {
        self.child.stdin.take()
    }

    pub fn signal(&self, name: &str) -> Result<()> {
        output(Command::new("sh").args(["-c", &format!("kill -{name} {}", self.id())])).map(drop)
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().is_ok_and(|status| status.is_none())
    }

    pub fn await_exit(&mut self) -> Result<ExitStatus> {
        eventually("a process to end", || Ok(self.child.try_wait()?)).with_context(|| self.log())
    }

    pub fn kill(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.kill();
    }
}
