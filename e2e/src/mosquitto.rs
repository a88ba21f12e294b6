//! A real MQTT broker, fed by its own client.

use std::{
    fs,
    io::Write,
    net::TcpStream,
    path::{Path, PathBuf},
    process::{Child, Stdio},
};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use crate::server::{Server, command, free_port, make_certificate, output};

pub const USER: &str = "gateway";
pub const PASSWORD: &str = "mqtt-password-3Kv";

pub struct Mosquitto {
    pub address: String,
    /// Needs TLS, and a login as `USER`.
    pub secure_address: String,
    pub server: Server,
    folder: TempDir,
}

fn launch(folder: &Path, address: &str) -> Result<Server> {
    let mut server =
        Server::start(&mut command(folder, "mosquitto -c mosquitto.conf"), &folder.join("mosquitto.log"))?;
    server.await_ready(|| TcpStream::connect(address).is_ok())?;
    Ok(server)
}

impl Mosquitto {
    /// It keeps any number of messages for a subscriber that is away.
    pub fn start() -> Result<Self> {
        let (folder, [plain, secure]) = (tempfile::tempdir()?, [free_port()?, free_port()?]);
        make_certificate(folder.path())?;
        output(&mut command(folder.path(), &format!("mosquitto_passwd -c -b passwords {USER} {PASSWORD}")))?;
        let settings = format!(
            "user root\nmax_queued_messages 0\nset_tcp_nodelay true\npassword_file passwords\nallow_anonymous true\n\
             listener {plain} 127.0.0.1\nlistener {secure} 127.0.0.1\ncertfile cert.pem\nkeyfile key.pem\n"
        );
        fs::write(folder.path().join("mosquitto.conf"), settings)?;
        let [address, secure_address] = [plain, secure].map(|port| format!("127.0.0.1:{port}"));
        Ok(Self { server: launch(folder.path(), &address)?, address, secure_address, folder })
    }

    pub fn certificate(&self) -> PathBuf {
        self.folder.path().join("cert.pem")
    }

    /// It forgets its sessions.
    pub fn restart(&mut self) -> Result<()> {
        self.server.kill();
        self.server = launch(self.folder.path(), &self.address)?;
        Ok(())
    }

    fn publisher(&self, topic: &str, flags: &str) -> Result<Child> {
        let line = format!("mosquitto_pub -L mqtt://{}/{topic} -q 1 {flags}", self.address);
        Ok(command(self.folder.path(), &line).stdin(Stdio::piped()).spawn()?)
    }

    /// One message for each line, at QoS 1.
    pub fn publish(&self, topic: &str, lines: impl IntoIterator<Item = impl ToString>) -> Result<()> {
        self.publish_with(
            topic,
            "-l",
            &String::from_iter(lines.into_iter().map(|line| line.to_string() + "\n")),
        )
    }

    pub fn publish_with(&self, topic: &str, flags: &str, input: &str) -> Result<()> {
        let mut publisher = self.publisher(topic, flags)?;
        publisher.stdin.take().context("it has no input")?.write_all(input.as_bytes())?;
        ensure!(publisher.wait()?.success(), "cannot publish on {topic}");
        Ok(())
    }
}
