use std::ops::Range;

use rdkafka::{
    admin::{AdminClient, AdminOptions, NewTopic, TopicReplication},
    error::{KafkaError, RDKafkaErrorCode},
    producer::{FutureProducer, Producer},
};

use crate::{Error, Logged, Place, Publisher, Settings, TIMEOUT, blocking};

/// The largest message that Ebbway writes, and that the topics it creates take.
const MAX_MESSAGE_BYTES: &str = "16777216";

const NO_TIMESTAMP: i64 = -1;

/// One producer for the whole process, which also answers questions about topics.
#[derive(Clone)]
pub struct Cluster {
    settings: Settings,
    producer: FutureProducer<Logged>,
    timestamp_ms: Option<i64>,
}

#[derive(Clone, Copy)]
pub struct TopicSettings {
    pub partitions: u16,
    /// Otherwise the broker's retention applies.
    pub keeps_for_ever: bool,
}

impl Cluster {
    /// Returns at once, and connects in the background.
    pub fn new(settings: &Settings) -> Result<Self, Error> {
        Self::with(settings, &[("linger.ms", "1"), ("message.timeout.ms", "30000")], None)
    }

    /// For an edge agent. It waits out any outage, and fails for good before it would leave a gap. Its messages
    /// have no timestamp: by one from a wrong clock, a broker would refuse them or delete them at once.
    pub fn for_uplink(settings: &Settings) -> Result<Self, Error> {
        let patient = [
            ("linger.ms", "2"),
            ("batch.size", "65536"),
            ("message.timeout.ms", "0"),
            ("enable.gapless.guarantee", "true"),
            ("socket.keepalive.enable", "true"),
            ("reconnect.backoff.max.ms", "10000"),
        ];
        Self::with(settings, &patient, Some(NO_TIMESTAMP))
    }

    fn with(settings: &Settings, own: &[(&str, &str)], timestamp_ms: Option<i64>) -> Result<Self, Error> {
        let common = [
            ("enable.idempotence", "true"),
            ("partitioner", "murmur2_random"),
            ("compression.type", "lz4"),
            ("message.max.bytes", MAX_MESSAGE_BYTES),
            ("queue.buffering.max.kbytes", "32768"),
        ];
        let producer = settings.with(&[&common, own].concat()).create_with_context(Logged)?;
        Ok(Self { settings: settings.clone(), producer, timestamp_ms })
    }

    pub fn publisher(&self) -> Publisher {
        Publisher::new(self.producer.clone(), self.timestamp_ms)
    }

    /// `None` if there is no such topic.
    pub async fn partitions(&self, topic: &str) -> Result<Option<u16>, Error> {
        let (producer, topic) = (self.producer.clone(), topic.to_owned());
        blocking(move || {
            let metadata = producer.client().fetch_metadata(Some(&topic), TIMEOUT)?;
            let Some(found) = metadata.topics().first() else { return Ok(None) };
            match found.error().map(RDKafkaErrorCode::from) {
                None => found
                    .partitions()
                    .len()
                    .try_into()
                    .map(Some)
                    .map_err(|_| Error::Topic(topic, RDKafkaErrorCode::InvalidPartitions)),
                Some(RDKafkaErrorCode::UnknownTopicOrPartition) => Ok(None),
                Some(code) => Err(Error::Topic(topic, code)),
            }
        })
        .await
    }

    /// Creates the topic unless it exists, with the broker's replication. Returns its partition count.
    pub async fn ensure_topic(&self, topic: &str, settings: TopicSettings) -> Result<u16, Error> {
        if let Some(partitions) = self.partitions(topic).await? {
            return Ok(partitions);
        }
        let mut new = NewTopic::new(topic, settings.partitions.into(), TopicReplication::Fixed(-1))
            .set("cleanup.policy", "delete")
            .set("max.message.bytes", MAX_MESSAGE_BYTES);
        if settings.keeps_for_ever {
            new = new.set("retention.ms", "-1").set("retention.bytes", "-1");
        }
        let (admin, options) = self.admin()?;
        if let Some(Err((_, code))) = admin.create_topics([&new], &options).await?.pop()
            && code != RDKafkaErrorCode::TopicAlreadyExists
        {
            return Err(Error::Topic(topic.into(), code));
        }
        // Brokers learn of a new topic a moment after the controller.
        for _ in 0..50 {
            if let Some(partitions) = self.partitions(topic).await? {
                return Ok(partitions);
            }
            tokio::time::sleep(TIMEOUT / 100).await;
        }
        Err(Error::Topic(topic.into(), RDKafkaErrorCode::UnknownTopicOrPartition))
    }

    fn admin(&self) -> Result<(AdminClient<Logged>, AdminOptions), Error> {
        let options = AdminOptions::new().request_timeout(Some(TIMEOUT)).operation_timeout(Some(TIMEOUT / 2));
        Ok((self.settings.client.create_with_context(Logged)?, options))
    }

    pub async fn topics(&self) -> Result<Vec<String>, Error> {
        let producer = self.producer.clone();
        blocking(move || {
            Ok(producer
                .client()
                .fetch_metadata(None, TIMEOUT)?
                .topics()
                .iter()
                .map(|topic| topic.name().into())
                .collect())
        })
        .await
    }

    pub async fn delete_topic(&self, topic: &str) -> Result<(), Error> {
        let (admin, options) = self.admin()?;
        match admin.delete_topics(&[topic], &options).await?.pop() {
            Some(Err((_, code))) if code != RDKafkaErrorCode::UnknownTopicOrPartition => {
                Err(Error::Topic(topic.into(), code))
            }
            _ => Ok(()),
        }
    }

    /// Fails while the group has members.
    pub async fn delete_group(&self, group: &str) -> Result<(), Error> {
        let (admin, options) = self.admin()?;
        match admin.delete_groups(&[group], &options).await?.pop() {
            Some(Err((_, RDKafkaErrorCode::NonEmptyGroup))) => Err(Error::InUse(group.into())),
            Some(Err((_, code))) if code != RDKafkaErrorCode::GroupIdNotFound => {
                Err(KafkaError::AdminOp(code).into())
            }
            _ => Ok(()),
        }
    }

    /// The offsets that a partition now holds, as its broker says.
    pub async fn offsets(&self, place: &Place) -> Result<Range<i64>, Error> {
        let (producer, place) = (self.producer.clone(), place.clone());
        blocking(move || {
            let (low, high) =
                producer.client().fetch_watermarks(&place.topic, place.partition.into(), TIMEOUT)?;
            Ok(low..high)
        })
        .await
    }
}
