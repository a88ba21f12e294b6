//! A Kafka cluster whose brokers can be killed and started again, with a controller apart from them.

use std::{fs, process::Command};

use anyhow::Result;
use tempfile::TempDir;

use crate::{
    kafka::{JAVA, Kafka},
    link::Link,
    server::{Server, command, free_port, output},
};

pub struct Brokers {
    /// A client that goes past the links.
    pub kafka: Kafka,
    /// One to each broker. A client that starts from these goes through no other way.
    pub links: Vec<Link>,
    /// The controller is the last.
    nodes: Vec<Server>,
    folder: TempDir,
}

fn java(folder: &TempDir, arguments: &str) -> Command {
    // The quick compiler alone starts a node in half the time.
    let mut command = command(folder.path(), &format!("{JAVA} -XX:TieredStopAtLevel=1 {arguments}"));
    command.env("CLASSPATH", crate::tool("kafka/*"));
    command
}

fn launch(folder: &TempDir, node: usize) -> Result<Server> {
    Server::start(
        &mut java(folder, &format!("kafka.Kafka {node}.properties")),
        &folder.path().join(format!("{node}.log")),
    )
}

impl Brokers {
    /// Every topic is on all of them, and needs more than half.
    pub fn start(count: usize) -> Result<Self> {
        let (folder, address) =
            (tempfile::tempdir()?, || free_port().map(|port| format!("127.0.0.1:{port}")));
        let (controller, least, mut addresses, mut links, mut nodes) =
            (address()?, count / 2 + 1, Vec::new(), Vec::new(), Vec::new());
        for node in 0..=count {
            let role = if node == count {
                format!("process.roles=controller\nlisteners=CONTROLLER://{controller}")
            } else {
                let (plain, linked) = (address()?, address()?);
                let link = links.push_mut(Link::to(&linked)?).address.clone();
                addresses.push(plain.clone());
                format!(
                    "process.roles=broker\nlisteners=PLAINTEXT://{plain},LINK://{linked}\nadvertised.listeners=PLAINTEXT://{plain},LINK://{link}"
                )
            };
            let settings = format!(
                "{role}
                node.id={node}
                log.dirs=data-{node}
                controller.quorum.voters={count}@{controller}
                controller.listener.names=CONTROLLER
                listener.security.protocol.map=PLAINTEXT:PLAINTEXT,LINK:PLAINTEXT,CONTROLLER:PLAINTEXT
                broker.session.timeout.ms=4000
                broker.heartbeat.interval.ms=500
                log.index.size.max.bytes=1048576
                log.cleaner.dedupe.buffer.size=8388608
                auto.create.topics.enable=false
                group.initial.rebalance.delay.ms=0
                default.replication.factor={count}
                min.insync.replicas={least}
                offsets.topic.num.partitions=1
                offsets.topic.replication.factor={count}
                transaction.state.log.num.partitions=1
                transaction.state.log.replication.factor={count}
                transaction.state.log.min.isr={least}"
            );
            fs::write(folder.path().join(format!("{node}.properties")), settings)?;
            output(&mut java(
                &folder,
                &format!("kafka.tools.StorageTool format -t ebbway-test-cluster-00 -c {node}.properties"),
            ))?;
            nodes.push(launch(&folder, node)?);
        }
        let mut brokers = Self { kafka: Kafka::at(&addresses.join(","))?, links, nodes, folder };
        brokers.await_all().map(|()| brokers)
    }

    fn await_all(&mut self) -> Result<()> {
        let (kafka, count) = (&self.kafka, self.links.len());
        self.nodes.iter_mut().try_for_each(|node| node.await_ready(|| kafka.is_whole(count)))
    }

    /// Kills brokers, and starts them again once `meanwhile` has returned.
    pub fn without(&mut self, nodes: &[usize], meanwhile: impl FnOnce()) -> Result<()> {
        nodes.iter().for_each(|&node| self.nodes[node].kill());
        meanwhile();
        for &node in nodes {
            self.nodes[node] = launch(&self.folder, node)?;
        }
        self.await_all()
    }
}
