//! A real broker, and a client for it that shares no code with the product.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
    sync::Mutex,
    time::Duration,
};

use anyhow::{Result, anyhow, ensure};
use futures::executor::block_on;
use rdkafka::{
    ClientConfig, Message, Offset, TopicPartitionList,
    admin::{AdminClient, AdminOptions, NewPartitions, NewTopic, TopicReplication},
    client::DefaultClientContext,
    consumer::{BaseConsumer, Consumer},
    error::KafkaError,
    producer::{BaseProducer, BaseRecord, Producer},
};

use crate::{
    link::Link,
    server::{Server, eventually, free_port, make_certificate, output},
};

pub const TIMEOUT: Duration = Duration::from_secs(30);
pub(crate) const JAVA: &str = "java -Xmx768m -XX:+UseSerialGC -Dorg.slf4j.simpleLogger.defaultLogLevel=warn";
const LINKS: usize = 8;
pub const USER: &str = "fleet";
pub const PASSWORD: &str = "kafka-password-7Qx";

pub struct Kafka {
    pub address: String,
    /// Needs TLS, and SCRAM-SHA-256 as `USER`.
    pub secure_address: String,
    /// Has the broker's `cert.pem`.
    pub folder: PathBuf,
    links: Mutex<Vec<Link>>,
    admin: AdminClient<DefaultClientContext>,
    _server: Option<Server>,
}

impl Kafka {
    /// The broker and its folder go when this process ends, however that is, so it can be kept in a static.
    pub fn start() -> Result<Self> {
        Self::start_on("127.0.0.1")
    }

    /// `host` is that of `address`.
    pub fn start_on(host: &str) -> Result<Self> {
        Self::launch(host, Path::new("data"))
    }

    /// It goes on from what a broker has left in `data`, however long ago.
    pub fn start_in(data: &Path) -> Result<Self> {
        Self::launch("127.0.0.1", data)
    }

    fn launch(host: &str, data: &Path) -> Result<Self> {
        let folder = tempfile::tempdir()?.keep();
        let address = format!("{host}:{}", free_port()?);
        let [secure_address, controller] =
            [free_port()?, free_port()?].map(|port| format!("127.0.0.1:{port}"));
        let (mut links, mut listeners, mut advertised, mut protocols) =
            (Vec::new(), String::new(), String::new(), String::new());
        for number in 0..LINKS {
            let listener = format!("127.0.0.1:{}", free_port()?);
            links.push(Link::to(&listener)?);
            listeners += &format!(",LINK{number}://{listener}");
            advertised += &format!(",LINK{number}://{}", links[number].address);
            protocols += &format!(",LINK{number}:PLAINTEXT");
        }
        make_certificate(&folder)?;
        fs::write(
            folder.join("store.pem"),
            [fs::read(folder.join("key.pem"))?, fs::read(folder.join("cert.pem"))?].concat(),
        )?;
        let settings = format!(
            "process.roles=broker,controller
            node.id=1
            controller.quorum.voters=1@{controller}
            controller.listener.names=CONTROLLER
            listeners=PLAINTEXT://{address},SASL_SSL://{secure_address},CONTROLLER://{controller}{listeners}
            advertised.listeners=PLAINTEXT://{address},SASL_SSL://{secure_address}{advertised}
            listener.security.protocol.map=PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL,CONTROLLER:PLAINTEXT{protocols}
            sasl.enabled.mechanisms=SCRAM-SHA-256
            listener.name.sasl_ssl.scram-sha-256.sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required;
            ssl.keystore.type=PEM
            ssl.keystore.location=store.pem
            log.dirs={data}
            log.retention.ms=-1
            offsets.retention.minutes=30000000
            log.index.size.max.bytes=1048576
            log.cleaner.dedupe.buffer.size=8388608
            auto.create.topics.enable=false
            group.initial.rebalance.delay.ms=0
            offsets.topic.num.partitions=1
            offsets.topic.replication.factor=1
            transaction.state.log.num.partitions=1
            transaction.state.log.replication.factor=1
            transaction.state.log.min.isr=1",
            data = data.display()
        );
        fs::write(folder.join("server.properties"), settings)?;
        let shell = |script: String| {
            let mut command = Command::new("sh");
            command.args(["-c", &script]).env("CLASSPATH", crate::tool("kafka/*")).current_dir(&folder);
            command
        };
        let login = format!("SCRAM-SHA-256=[name={USER},password={PASSWORD}]");
        output(&mut shell(format!(
            "{JAVA} kafka.tools.StorageTool format -g -t ebbway-test-cluster-00 -c server.properties --add-scram '{login}'"
        )))?;
        // The watcher outlives its shell, and acts when the pipe from this process closes.
        let watched = format!(
            "exec 3<&0; {JAVA} kafka.Kafka server.properties & broker=$!; (read _ <&3; kill -9 $broker; sleep 1; rm -rf \"$PWD\") & wait $broker"
        );
        let mut server = Server::start(&mut shell(watched), &folder.join("kafka.log"))?;
        let admin: AdminClient<_> = client(&address).create()?;
        server.await_ready(|| is_whole(&admin, 1))?;
        Ok(Self { address, secure_address, folder, links: links.into(), admin, _server: Some(server) })
    }

    /// Only the client, for brokers that are running.
    pub fn at(address: &str) -> Result<Self> {
        let (secure_address, folder, links, _server) = Default::default();
        Ok(Self {
            address: address.into(),
            secure_address,
            folder,
            links,
            admin: client(address).create()?,
            _server,
        })
    }

    /// Whether so many brokers are up, and each has all of every partition.
    pub fn is_whole(&self, brokers: usize) -> bool {
        is_whole(&self.admin, brokers)
    }

    /// A way to the broker that nobody else has.
    pub fn link(&self) -> Result<Link> {
        self.links
            .lock()
            .ok()
            .and_then(|mut links| links.pop())
            .ok_or_else(|| anyhow!("all {LINKS} links are taken"))
    }

    pub fn client(&self) -> ClientConfig {
        client(&self.address)
    }

    pub fn create_topic(&self, topic: &str, partitions: i32) -> Result<()> {
        let results = block_on(
            self.admin
                .create_topics([&NewTopic::new(topic, partitions, TopicReplication::Fixed(-1))], &options()),
        )?;
        ensure!(results[0].is_ok(), "{results:?}");
        // The broker learns of the topic a moment after the controller has answered.
        eventually("the new topic", || {
            let is_known = self.all_partitions(topic, Offset::End)?.count() == partitions as usize;
            Ok((is_known && self.size(topic).is_ok()).then_some(()))
        })
    }

    pub fn set_partitions(&self, topic: &str, partitions: usize) -> Result<()> {
        let results =
            block_on(self.admin.create_partitions([&NewPartitions::new(topic, partitions)], &options()))?;
        ensure!(results[0].is_ok(), "{results:?}");
        Ok(())
    }

    pub fn delete_topic(&self, topic: &str) -> Result<()> {
        block_on(self.admin.delete_topics(&[topic], &options()))?;
        eventually("the topic to go", || {
            Ok((!self.topics()?.iter().any(|other| other == topic)).then_some(()))
        })
    }

    /// Deletes all that a topic holds, as retention would.
    pub fn expire(&self, topic: &str) -> Result<()> {
        Ok(block_on(self.admin.delete_records(&self.all_partitions(topic, Offset::End)?, &options()))
            .map(drop)?)
    }

    pub fn all_partitions(&self, topic: &str, offset: Offset) -> Result<TopicPartitionList> {
        let (metadata, mut list) =
            (self.admin.inner().fetch_metadata(Some(topic), TIMEOUT)?, TopicPartitionList::new());
        for partition in metadata.topics().iter().flat_map(|topic| topic.partitions()) {
            list.add_partition_offset(topic, partition.id(), offset)?;
        }
        Ok(list)
    }

    /// The sum of a topic's end offsets.
    pub fn size(&self, topic: &str) -> Result<i64> {
        let partitions = self.all_partitions(topic, Offset::End)?;
        partitions
            .elements()
            .iter()
            .map(|entry| Ok(self.admin.inner().fetch_watermarks(topic, entry.partition(), TIMEOUT)?.1))
            .sum()
    }

    pub fn topics(&self) -> Result<Vec<String>> {
        Ok(self
            .admin
            .inner()
            .fetch_metadata(None, TIMEOUT)?
            .topics()
            .iter()
            .map(|topic| topic.name().into())
            .collect())
    }

    pub fn consumer(&self, group: &str) -> Result<BaseConsumer> {
        Ok(self
            .client()
            .set("group.id", group)
            .set("enable.auto.commit", "false")
            .set("fetch.wait.max.ms", "100")
            .create()?)
    }

    /// The sum of the offsets that the group of `consumer` has committed.
    pub fn committed(&self, consumer: &BaseConsumer, topic: &str) -> Result<i64> {
        let committed = consumer.committed_offsets(self.all_partitions(topic, Offset::Invalid)?, TIMEOUT)?;
        Ok(committed
            .elements()
            .iter()
            .filter_map(|entry| entry.offset().to_raw())
            .map(|offset| offset.max(0))
            .sum())
    }

    /// Waits until a group has committed all of a topic, for as long as `reader` makes progress.
    pub fn await_group(&self, reader: &mut Server, group: &str, topic: &str) -> Result<()> {
        let (group, size) = (self.consumer(group)?, self.size(topic)?);
        let mut committed = self.committed(&group, topic).unwrap_or(0);
        while committed < size {
            let before = committed;
            reader.await_ready(|| {
                committed = self.committed(&group, topic).unwrap_or(before);
                committed > before
            })?;
        }
        Ok(())
    }

    /// Every JSON value in a topic that has no gaps.
    pub fn read(&self, topic: &str) -> Result<Vec<serde_json::Value>> {
        let (consumer, size) = (self.consumer("reader")?, self.size(topic)?);
        consumer.assign(&self.all_partitions(topic, Offset::Beginning)?)?;
        let next = |_| {
            let message = consumer
                .poll(TIMEOUT)
                .ok_or_else(|| anyhow!("{topic} has fewer messages than offsets"))??;
            Ok(serde_json::Deserializer::from_slice(message.payload().unwrap_or_default())
                .into_iter()
                .collect::<Result<_, _>>()?)
        };
        Ok((0..size).map(next).collect::<Result<Vec<Vec<_>>>>()?.concat())
    }

    /// Partitions as Java clients do.
    pub fn producer(&self) -> Result<BaseProducer> {
        Ok(self
            .client()
            .set("partitioner", "murmur2_random")
            .set("enable.idempotence", "true")
            .set("linger.ms", "1")
            .create()?)
    }
}

pub fn send(producer: &BaseProducer, mut record: BaseRecord<str, [u8]>) -> Result<()> {
    loop {
        match producer.send(record) {
            Ok(()) => return Ok(()),
            Err((KafkaError::MessageProduction(rdkafka::error::RDKafkaErrorCode::QueueFull), again)) => {
                record = again
            }
            Err((error, _)) => return Err(error.into()),
        }
        producer.flush(TIMEOUT)?;
    }
}

fn client(address: &str) -> ClientConfig {
    let mut config = ClientConfig::new();
    config
        .set("bootstrap.servers", address)
        .set("socket.nagle.disable", "true")
        .set("reconnect.backoff.max.ms", "200");
    config
}

fn is_whole(admin: &AdminClient<DefaultClientContext>, brokers: usize) -> bool {
    admin.inner().fetch_metadata(None, Duration::from_secs(1)).is_ok_and(|found| {
        let mut partitions = found.topics().iter().flat_map(|topic| topic.partitions());
        found.brokers().len() == brokers
            && partitions.all(|partition| partition.isr().len() == brokers && partition.leader() >= 0)
    })
}

fn options() -> AdminOptions {
    AdminOptions::new().request_timeout(Some(TIMEOUT)).operation_timeout(Some(TIMEOUT))
}
