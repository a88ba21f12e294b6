//! MQTT 3.1.1 at QoS 1, in a session that the broker keeps while the agent is away.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use ebbway_crds::{Format, Mqtt, Secrets, Source, field_of_level, host_and_port};
use rumqttc::{
    AsyncClient, Event, EventLoop, MqttOptions, NetworkOptions, Packet, PubAck, Publish, QoS,
    SubscribeFilter, SubscribeReasonCode, Transport,
};
use serde_json::value::RawValue;
use tokio::sync::mpsc;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::{
    Identity,
    lines::{Lines, MAX_MESSAGE_BYTES, TOO_LONG, is_line_end},
};
use crate::inbox::{Receipt, Slot};

/// The protocol's own limit. With a lower one, the broker would send a packet that is over it again and again.
const MAX_PACKET_BYTES: usize = 1 << 28;
const MAX_RECORDS_BYTES: usize = 512 << 10;
/// Only the broker's answers tell a silence from a broken link, so quiet windows close in such steps.
const KEEP_ALIVE: Duration = Duration::from_secs(5);

pub struct Subscriber {
    spec: Mqtt,
    password: String,
    transport: Transport,
}

impl Subscriber {
    pub fn new(spec: &Mqtt, secrets: &dyn Secrets) -> Result<Self> {
        let tls = spec.tls.as_ref().map(|tls| ebbway_tls::connector(tls, secrets)).transpose()?;
        Ok(Self {
            spec: spec.clone(),
            password: spec
                .password
                .as_ref()
                .map(|secret| secrets.read(secret))
                .transpose()?
                .unwrap_or_default(),
            transport: tls.map_or(Transport::Tcp, |connector| Transport::Tls(connector.into())),
        })
    }

    fn options(&self, source: &str, identity: &Identity) -> Result<MqttOptions> {
        let (host, port) = host_and_port(&self.spec.broker).context("the broker has no port")?;
        // No broker may refuse an id of up to 23 letters and digits.
        let mut options = MqttOptions::new(
            format!("ebbway{:016x}", xxh3_64_with_seed(source.as_bytes(), identity.folder_id)),
            host,
            port,
        );
        options
            .set_transport(self.transport.clone())
            .set_clean_session(!identity.is_lasting)
            .set_manual_acks(true)
            .set_keep_alive(KEEP_ALIVE)
            .set_max_packet_size(MAX_PACKET_BYTES, MAX_PACKET_BYTES)
            .set_inflight(1);
        self.spec.username.iter().for_each(|username| _ = options.set_credentials(username, &self.password));
        Ok(options)
    }

    pub async fn read(&self, source: &Source, slot: &Slot, identity: &Identity) -> Result<()> {
        let (client, mut events) = AsyncClient::new(self.options(&source.name, identity)?, 1);
        let mut network = NetworkOptions::new();
        network.set_tcp_nodelay(true);
        events.set_network_options(network);
        let filter = |topic: &String| {
            Vec::from_iter(topic.split('/').map(|level| field_of_level(level).map_or(level, |_| "+")))
                .join("/")
        };
        client.try_subscribe_many(
            self.spec.topics.iter().map(|topic| SubscribeFilter::new(filter(topic), QoS::AtLeastOnce)),
        )?;
        let mut lines = Lines::new(source, slot, &identity.name);
        let (durable, mut to_acknowledge) = mpsc::unbounded_channel();
        loop {
            let mut acks = Vec::new();
            let event = tokio::select! {
                biased;
                _ = to_acknowledge.recv_many(&mut acks, usize::MAX) => {
                    acknowledge(&mut events, acks).await?;
                    continue;
                }
                event = events.poll() => event,
            };
            if let Ok(Event::Incoming(_)) = event {
                slot.vouch();
            }
            // The error's own text has its cause.
            match event.map_err(|error| anyhow!("cannot read from {}: {error}", self.spec.broker))? {
                Event::Incoming(Packet::SubAck(answer)) => {
                    let refused = answer
                        .return_codes
                        .iter()
                        .zip(&self.spec.topics)
                        .find(|(code, _)| **code == SubscribeReasonCode::Failure);
                    ensure!(
                        refused.is_none(),
                        "the broker refuses a subscription to {}",
                        refused.map_or("", |(_, topic)| topic)
                    );
                    slot.set_up(true);
                }
                Event::Incoming(Packet::Publish(message)) => {
                    self.take(message, &durable, source.format, &mut lines, slot).await
                }
                _ => {}
            }
        }
    }

    async fn take(
        &self,
        message: Publish,
        durable: &mpsc::UnboundedSender<u16>,
        format: Format,
        lines: &mut Lines,
        slot: &Slot,
    ) {
        let (Publish { topic, payload, .. }, mut text) = (&message, Vec::new());
        slot.count_bytes(payload.len());
        // A retained message is an old reading, and a session may still have the topics of an earlier spec.
        if let Some(fields) =
            self.spec.topics.iter().find_map(|filter| fields_of(filter, topic)).filter(|_| !message.retain)
        {
            let made = match format {
                _ if payload.len() > MAX_MESSAGE_BYTES => Err(TOO_LONG),
                Format::Csv | Format::Nmea => payload.split(is_line_end).try_for_each(|line| {
                    text.extend(
                        lines.record(line)?.into_iter().flat_map(|record| record.into_iter().chain(*b"\n")),
                    );
                    Ok(())
                }),
                _ => write_records(payload, &fields, &mut text),
            };
            if let Err(reason) = made {
                text.clear();
                slot.reject(payload, &format!("on {topic}: {reason}")).await;
            }
        }
        if message.qos == QoS::AtMostOnce {
            return slot.offer(text).await;
        }
        let (durable, id) = (durable.clone(), message.pkid);
        let receipt = Receipt {
            fingerprint: xxh3_64_with_seed(payload, xxh3_64(topic.as_bytes()) ^ u64::from(message.pkid)),
            may_be_a_repeat: message.dup,
            // If the connection has gone, the message comes again.
            acknowledge: Box::new(move || _ = durable.send(id)),
        };
        slot.put(text, 0, Some(receipt)).await
    }
}

/// The client's own queue would send one for every ten messages that it reads, and fall ever further behind.
async fn acknowledge(events: &mut EventLoop, ids: Vec<u16>) -> Result<()> {
    let network = events.network.as_mut().context("the connection has gone")?;
    let send = async {
        for id in ids {
            network.write(Packet::PubAck(PubAck::new(id))).await?;
        }
        network.flush().await
    };
    Ok(tokio::time::timeout(KEEP_ALIVE, send).await.context("the broker takes no acknowledgements")??)
}

/// The JSON members that a topic gives its records, each after a comma; `None` if the filter does not match it.
fn fields_of(filter: &str, topic: &str) -> Option<Vec<u8>> {
    let (mut levels, mut members) = (topic.split('/'), Vec::new());
    for wanted in filter.split('/') {
        if wanted == "#" {
            return Some(members);
        }
        match (field_of_level(wanted), levels.next()?) {
            (Some(name), level) => {
                [(b',', name), (b':', level)].into_iter().try_for_each(|(mark, text)| {
                    members.push(mark);
                    serde_json::to_writer(&mut members, text).ok()
                })?
            }
            (None, level) => (wanted == "+" || wanted == level).then_some(())?,
        }
    }
    levels.next().is_none().then_some(members)
}

/// One line for each object, also in an array. A bare number, text or truth becomes `value`. The topic's fields come
/// last, so that they count and not the payload's of the same name.
fn write_records(payload: &[u8], members: &[u8], out: &mut Vec<u8>) -> Result<(), &'static str> {
    const NOT_JSON: &str = "it is not JSON";
    for value in serde_json::Deserializer::from_slice(payload).into_iter::<&RawValue>() {
        let value = value.map_err(|_| NOT_JSON)?;
        let items: Option<Vec<&RawValue>> = value
            .get()
            .starts_with('[')
            .then(|| serde_json::from_str(value.get()))
            .transpose()
            .map_err(|_| NOT_JSON)?;
        for item in items.as_deref().unwrap_or(&[value]) {
            let (start, inner): (&[u8], _) =
                match item.get().strip_prefix('{').and_then(|rest| rest.strip_suffix('}')) {
                    Some(inner) if inner.trim().is_empty() => (br#"{"value":null"#, ""),
                    Some(inner) => (b"{", inner),
                    None => (br#"{"value":"#, item.get()),
                };
            out.extend_from_slice(start);
            out.extend(inner.bytes().map(|byte| if byte == b'\n' { b' ' } else { byte }));
            out.extend_from_slice(members);
            out.extend_from_slice(b"}\n");
            if out.len() > MAX_RECORDS_BYTES {
                return Err("with their topic's fields, its records have over 512 KiB");
            }
        }
    }
    Ok(())
}
