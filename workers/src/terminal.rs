//! `ebbway terminal`: who may connect, and what they are told.

use std::{
    path::PathBuf,
    time::{Duration, SystemTime},
};

use anyhow::{Context, Result, bail, ensure};
use ebbway_crds::Interval;
use ebbway_jt808::Terminal;
use ebbway_kafka::{Fetcher, Outgoing};
use ebbway_local::{TopologyFile, text};
use ebbway_tables::Customs;
use tracing_subscriber::prelude::*;

use crate::{
    gateway::{Answer, Entry, Log, Notice, Order, ROSTER_FILE},
    service::{self, Deployment, SecretFolder},
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Lets terminals register
    Enrol(Change),
    /// Makes their codes void, so that they can register again
    Reset(Change),
    /// Shuts them out
    Remove(Change),
    /// Shows a text on a terminal, and waits for it to confirm that
    Text {
        #[command(flatten)]
        request: Request,
        text: String,
        /// Has it read out too
        #[arg(long)]
        speak: bool,
    },
    /// Asks a terminal for its position, and prints that
    Locate(Request),
}

#[derive(clap::Args)]
pub struct Change {
    /// The topology's YAML file
    file: PathBuf,
    /// Their numbers
    #[arg(required = true)]
    terminals: Vec<Terminal>,
    /// The state folder of an `ebbway run`, in place of Kafka
    #[arg(long, value_name = "DIR")]
    state: Option<PathBuf>,
    #[command(flatten)]
    secrets: SecretFolder,
}

#[derive(clap::Args)]
pub struct Request {
    /// The topology's YAML file
    file: PathBuf,
    terminal: Terminal,
    /// How long the terminal has to connect and answer
    #[arg(long, default_value = "30s")]
    wait: Interval,
    #[command(flatten)]
    secrets: SecretFolder,
}

pub fn run(command: &Command, customs: &Customs) -> Result<()> {
    tracing_subscriber::registry().with(service::log_to_standard_error()).init();
    match command {
        Command::Enrol(change) => change.record(|terminal| Entry::Enrol { terminal }, customs),
        Command::Reset(change) => change.record(|terminal| Entry::Reset { terminal }, customs),
        Command::Remove(change) => change.record(|terminal| Entry::Remove { terminal }, customs),
        Command::Text { request, text, speak } => request
            .ask(Some(text.clone()), *speak, customs)
            .map(|_| text::tell("the terminal has confirmed it")),
        Command::Locate(request) => {
            println!(
                "{}",
                request
                    .ask(None, false, customs)?
                    .position
                    .context("the terminal has answered with no position")?
            );
            Ok(())
        }
    }
}

impl Change {
    fn record(&self, entry: fn(Terminal) -> Entry, customs: &Customs) -> Result<()> {
        let file = TopologyFile::load(&self.file, customs)?;
        let (_, _, spec) =
            file.manifest.topology.terminals().context("no source of the topology has `terminals`")?;
        let listed = spec
            .enrolled
            .iter()
            .filter_map(|number| number.parse().ok())
            .find(|listed| self.terminals.contains(listed));
        if let Some(Entry::Remove { terminal }) = listed.map(entry) {
            bail!("terminal {terminal} is in the topology's own `enrolled`: take it out there");
        }
        let lines = self.terminals.iter().map(|&terminal| serde_json::json!(entry(terminal)).to_string());
        match &self.state {
            Some(folder) => Log::open(folder, ROSTER_FILE)?.append(lines)?,
            None => service::run(async {
                let deployment = Deployment::load(&self.file, &self.secrets, customs)?;
                let (log, mut publisher) = (deployment.roster_log().await?, deployment.cluster.publisher());
                for line in lines {
                    publisher.send(Outgoing::to(&log, line.as_bytes())).await?;
                }
                Ok(publisher.flush().await.map(drop)?)
            })?,
        }
        text::tell(format_args!("recorded {}", text::count(self.terminals.len() as u64, "change")));
        Ok(())
    }
}

impl Request {
    fn ask(&self, text: Option<String>, speak: bool, customs: &Customs) -> Result<Answer> {
        let (terminal, id) = (self.terminal, getrandom::u64().ok().context("there are no random numbers")?);
        let bytes = text
            .iter()
            .flat_map(|text| text.chars())
            .map(|character| character.len_utf8().min(2))
            .sum::<usize>();
        ensure!(
            bytes <= 1020,
            "a text has at most 1,020 bytes, with two for a Chinese character, and this has {bytes}"
        );
        let expires = (SystemTime::UNIX_EPOCH.elapsed()? + self.wait.0).as_secs() as i64;
        let order = serde_json::to_vec(&Notice::Order(Order { terminal, id, expires, text, speak }))?;
        service::run(async {
            let deployment = Deployment::load(&self.file, &self.secrets, customs)?;
            let (log, fetcher) =
                (deployment.downlink_log().await?, Fetcher::start(&deployment.settings, &deployment.prefix)?);
            let mut notices = fetcher
                .subscribe(&log, deployment.cluster.publisher().append(Outgoing::to(&log, &order)).await?);
            let answer = async {
                loop {
                    for record in notices.next().await?.records() {
                        if let Ok(Notice::Answer(answer)) = serde_json::from_slice(record.bytes)
                            && answer.id == id
                        {
                            return anyhow::Ok(answer);
                        }
                    }
                }
            };
            let answer = tokio::time::timeout(self.wait.0 + Duration::from_secs(1), answer).await;
            let answer = answer.ok().with_context(|| {
                format!("terminal {terminal} is not connected, or has not answered in {}", self.wait)
            })??;
            let why = ["", "has failed", "finds the message malformed", "does not support it"]
                .get(usize::from(answer.result));
            ensure!(answer.result == 0, "terminal {terminal} {}", why.unwrap_or(&"has refused it"));
            Ok(answer)
        })
    }
}
