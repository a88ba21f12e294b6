//! `ebbway terminal`: who may connect, and what they are told.

use std::{
    io::{self, Write},
    path::PathBuf,
    time::Duration,
};

use anyhow::{Context, Result, bail};
use ebbway_crds::Interval;
use ebbway_jt808::Terminal;
use ebbway_kafka::{Fetcher, Outgoing};
use ebbway_local::{TopologyFile, text};
use ebbway_tables::Customs;

use crate::{
    gateway::{Answer, Entry, Notice, Order, ROSTER_FILE},
    log::Log,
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
        /// Up to 1,020 bytes in GBK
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
    /// Its number
    terminal: Terminal,
    /// How long the terminal has to connect and answer
    #[arg(long, default_value = "30s")]
    wait: Interval,
    #[command(flatten)]
    secrets: SecretFolder,
}

pub fn run(command: &Command, customs: &Customs) -> Result<()> {
    service::start_logging();
    match command {
        Command::Enrol(change) => change.record(|terminal| Entry::Enrol { terminal }, customs),
        Command::Reset(change) => change.record(|terminal| Entry::Reset { terminal }, customs),
        Command::Remove(change) => change.record(|terminal| Entry::Remove { terminal }, customs),
        Command::Text { request, text, speak } => request
            .ask(Some(text.clone()), *speak, customs)
            .map(|_| text::tell("the terminal has confirmed it")),
        Command::Locate(request) => {
            let position = request.ask(None, false, customs)?.position;
            Ok(writeln!(io::stdout(), "{}", position.context("the terminal has answered with no position")?)?)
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
        let entries = Vec::from_iter(self.terminals.iter().copied().map(entry));
        match &self.state {
            Some(folder) => Log::open(folder, ROSTER_FILE)?
                .append(entries.iter().map(|entry| serde_json::json!(entry).to_string()))?,
            None => service::run(async {
                Deployment::load(&self.file, &self.secrets, customs)?.change_roster(&entries).await
            })?,
        }
        text::tell(format_args!("recorded {}", text::count(self.terminals.len() as u64, "change")));
        Ok(())
    }
}

impl Request {
    fn ask(&self, text: Option<String>, speak: bool, customs: &Customs) -> Result<Answer> {
        let order = Order::new(self.terminal, text, speak, self.wait.0)?;
        let (terminal, id, order) = (order.terminal, order.id, serde_json::to_vec(&Notice::Order(order))?);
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
            answer.accepted()
        })
    }
}
