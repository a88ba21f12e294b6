//! The conversation on one connection. Its replies wait until all that they acknowledge is durable.

use std::rc::Rc;

use ebbway_jt808::{
    Frame, Header, Joined, Message, Parts, Report,
    message::{self, Positions, Refusal, Registration, Verdict},
};

use super::{
    Answer, Entry, Notice,
    counts::Count,
    hub::{Hub, wall_time},
    lines::Line,
    queue::Ticket,
    roster::new_code,
};
use crate::decode::raw;

/// The frames, good or bad, that a connection may send before it has authenticated.
const STRANGER_FRAMES: u8 = 32;
const MAX_PART_BYTES: usize = 64 << 20;
/// A part that comes so long after the one before is of another message.
const PARTS_PATIENCE_S: u32 = 120;

pub struct Session {
    hub: Rc<Hub>,
    pub line: Rc<Line>,
    /// That of its authentication, whose layout our own messages take.
    login: Option<Header>,
    partition: u16,
    serial: u16,
    stranger_frames: u8,
    pub replies: Vec<u8>,
    /// For records, and for entries.
    tickets: [Option<Rc<Ticket>>; 2],
    seldom: Option<Box<Seldom>>,
}

/// What most connections do without.
#[derive(Default)]
struct Seldom {
    /// The request, the code that it may get, and its record.
    registration: Option<(Header, [u8; 16], serde_json::Value)>,
    parts: Parts,
    last_part_s: u32,
    passed_through: Vec<u8>,
    /// The id of each order that has been sent, and its serial until it is answered.
    sent: Vec<(u64, Option<u16>)>,
}

impl Drop for Session {
    fn drop(&mut self) {
        self.drop_parts();
        self.hub.lines.borrow_mut().forget(&self.line);
    }
}

impl Session {
    pub fn new(hub: Rc<Hub>, line: Rc<Line>) -> Self {
        let (login, partition, serial, stranger_frames, replies, tickets, seldom) = Default::default();
        Self { hub, line, login, partition, serial, stranger_frames, replies, tickets, seldom }
    }

    pub fn has_overstayed(&self) -> bool {
        self.stranger_frames > STRANGER_FRAMES
    }

    fn seldom(&mut self) -> &mut Seldom {
        self.seldom.get_or_insert_default()
    }

    fn reply(&mut self, to: &Header, message_id: u16, body: &[u8]) {
        let header = Header { message_id, serial: self.serial, is_encrypted: false, part: None, ..*to };
        Frame { header, body }.encode(&mut self.replies);
        self.serial = self.serial.wrapping_add(1);
    }

    fn ack(&mut self, of: &Header, verdict: Verdict) {
        self.reply(of, message::ACK, &message::ack(of, verdict));
    }

    fn record(&mut self, entry: Entry) {
        self.tickets[1] = Some(self.hub.entries.add(|entries| entries.push(entry)));
    }

    fn pass_on(&mut self, header: &Header, mut raw: serde_json::Value) {
        raw["received"] = wall_time().to_string().into();
        let line = raw.to_string();
        self.hub.counts.add(Count::Raw, 1);
        self.tickets[0] = Some(self.hub.records.add(|records| {
            records.bytes += line.len();
            records.raw.push((header.terminal.to_string(), line));
        }));
    }

    /// `None` stands for a bad frame.
    pub fn take(&mut self, frame: Option<Frame>, received: jiff::Timestamp) {
        let own = self.line.terminal.get();
        self.stranger_frames = self.stranger_frames.saturating_add(own.is_none().into());
        let Some(frame) = frame.filter(|_| !self.has_overstayed()) else {
            return self.hub.counts.add(Count::BadFrames, 1);
        };
        let (header, message) = (&frame.header, Message::decode(&frame));
        match (own, message) {
            (Some(own), _) if own != header.terminal => {
                self.hub.complain(
                    Count::Foreign,
                    format_args!("terminal {own} has sent a frame as {}", header.terminal),
                );
                self.ack(header, Verdict::Failed);
            }
            (_, Message::Register(registration)) => self.register(&frame, &registration),
            (_, Message::Authenticate { code }) => self.authenticate(header, code),
            (None, _) => {
                self.hub.counts.add(Count::Unauthenticated, 1);
                self.ack(header, Verdict::Failed);
            }
            (Some(_), message) => {
                self.hub.counts.add(Count::Frames, 1);
                self.line.heard_s.set(self.hub.now_s.get());
                self.serve(&frame, message, received);
            }
        }
    }

    fn register(&mut self, frame: &Frame, registration: &Registration) {
        let (header, terminal, Ok(code)) = (&frame.header, frame.header.terminal, new_code()) else { return };
        let outcome = self.hub.roster.borrow().register(terminal, &code, wall_time().as_second() as u32);
        match outcome {
            Ok(Some(entry)) if self.seldom().registration.is_none() => {
                self.hub.lines.borrow_mut().demote(&self.line);
                let mut record = raw(frame);
                record["registration"] = registration.describe();
                self.seldom().registration = Some((*header, code, record));
                self.record(entry);
            }
            Ok(_) => {}
            Err(refusal) => self.refuse(header, refusal),
        }
    }

    fn refuse(&mut self, header: &Header, refusal: Refusal) {
        let (count, why) = match refusal {
            Refusal::Unknown => (Count::NotEnrolled, "is not enrolled; `ebbway terminal enrol` lets it in"),
            Refusal::Taken => {
                (Count::Taken, "has a code already; `ebbway terminal reset` lets it register again")
            }
        };
        self.hub.complain(count, format_args!("terminal {} {why}", header.terminal));
        self.reply(header, message::REGISTERED, &message::registered(header, Err(refusal)));
    }

    fn authenticate(&mut self, header: &Header, code: &[u8]) {
        let (hub, terminal) = (self.hub.clone(), header.terminal);
        let Some(first_use) = hub.roster.borrow().check(terminal, code) else {
            hub.complain(Count::WrongCode, format_args!("terminal {terminal} has sent a wrong code"));
            return self.ack(header, Verdict::Failed);
        };
        first_use.into_iter().for_each(|entry| self.record(entry));
        hub.counts.add(Count::Replaced, hub.lines.borrow_mut().promote(&self.line, terminal).into());
        hub.counts.add(Count::Authenticated, 1);
        self.line.heard_s.set(hub.now_s.get());
        (self.login, self.partition) = (Some(*header), hub.partition_of(terminal.spell(&mut [0; 20])));
        self.ack(header, Verdict::Done);
        self.send_orders();
    }

    fn serve(&mut self, frame: &Frame, message: Message, received: jiff::Timestamp) {
        let header = &frame.header;
        match message {
            Message::Ack { serial, result } => return self.answer(header, serial, result, None),
            Message::AskTime => {
                return self.reply(
                    header,
                    message::TIME,
                    &message::time(jiff::tz::Offset::UTC.to_datetime(received)),
                );
            }
            Message::Heartbeat => {}
            Message::Deregister => {
                self.hub.lines.borrow_mut().demote(&self.line);
                self.record(Entry::Reset { terminal: header.terminal });
            }
            Message::Positions(positions) => self.take_positions(frame, positions, received),
            Message::PassThrough { kind, data } => {
                let values = self.hub.recorder.borrow().pass_through(kind, data);
                if !values.is_empty() {
                    self.seldom().passed_through = values;
                }
                self.pass_on(header, raw(frame));
            }
            Message::Malformed => {
                self.pass_on(header, raw(frame));
                return self.ack(header, Verdict::Malformed);
            }
            _ if header.part.is_some()
                && !header.is_encrypted
                && [message::POSITION, message::BATCH, message::PASS_THROUGH]
                    .contains(&header.message_id) =>
            {
                return self.take_part(frame, received);
            }
            _ => self.pass_on(header, raw(frame)),
        }
        if header.message_id != message::LOCATED {
            self.ack(header, Verdict::Done);
        }
    }

    fn take_positions(&mut self, frame: &Frame, mut positions: Positions, received: jiff::Timestamp) {
        let (terminal, is_backlog, mut located) = (frame.header.terminal, positions.is_backlog, None);
        let mut passed_through = self
            .seldom
            .as_mut()
            .filter(|_| !is_backlog)
            .map(|seldom| std::mem::take(&mut seldom.passed_through))
            .unwrap_or_default();
        self.tickets[0] = Some(self.hub.add_positions(self.partition, |lines| {
            let (mut recorder, start) = (self.hub.recorder.borrow_mut(), lines.len());
            for location in &mut positions {
                recorder.write(
                    &Report {
                        terminal,
                        location: &location,
                        is_backlog,
                        received: Some(received),
                        passed_through: &passed_through,
                    },
                    lines,
                );
                lines.push(b'\n');
                passed_through.clear();
                self.hub.counts.add(Count::Positions, 1);
            }
            located = positions.answers.map(|serial| (serial, serde_json::from_slice(&lines[start..]).ok()));
        }));
        if !positions.rest.is_empty() {
            self.pass_on(&frame.header, raw(frame));
        }
        located.into_iter().for_each(|(serial, position)| self.answer(&frame.header, serial, 0, position));
    }

    /// Parts are acknowledged with the whole. A terminal that repeats one is waiting for that, so the part is kept raw.
    fn take_part(&mut self, frame: &Frame, received: jiff::Timestamp) {
        let (hub, header) = (self.hub.clone(), &frame.header);
        if hub.now_s.get() - self.seldom().last_part_s > PARTS_PATIENCE_S {
            self.drop_parts();
        }
        if hub.part_bytes.get() >= MAX_PART_BYTES {
            self.drop_parts();
            return self.ack(header, Verdict::Failed);
        }
        let Seldom { parts, last_part_s, .. } = self.seldom();
        let (before, joined) = (parts.bytes(), parts.add(frame));
        hub.part_bytes.set(hub.part_bytes.get() + parts.bytes() - before);
        *last_part_s = hub.now_s.get();
        match joined {
            Joined::Waiting(missing) if missing.is_empty() => {}
            Joined::Waiting(missing) => {
                self.reply(header, message::RESEND_PARTS, &message::resend_parts(header, &missing))
            }
            Joined::Repeated => {
                self.pass_on(header, raw(frame));
                self.ack(header, Verdict::Done);
            }
            Joined::Impossible => {
                self.pass_on(header, raw(frame));
                self.ack(header, Verdict::Malformed);
            }
            Joined::Whole(headers, body) => {
                headers
                    .iter()
                    .filter(|other| *other != header)
                    .for_each(|other| self.ack(other, Verdict::Done));
                let whole = Frame { header: Header { part: None, ..*header }, body: &body };
                self.serve(&whole, Message::decode(&whole), received);
            }
        }
    }

    fn drop_parts(&mut self) {
        let freed = self.seldom.as_mut().map_or(0, |seldom| std::mem::take(&mut seldom.parts).bytes());
        self.hub.part_bytes.update(|bytes| bytes - freed);
    }

    fn answer(&mut self, header: &Header, serial: u16, result: u8, position: Option<serde_json::Value>) {
        let sent = self
            .seldom
            .as_mut()
            .and_then(|seldom| seldom.sent.iter_mut().find(|(_, own)| *own == Some(serial)));
        if let Some((id, own)) = sent {
            let id = *id;
            *own = None;
            self.hub.counts.add(Count::Answered, 1);
            self.hub.answers.add(|answers| {
                answers.push(Notice::Answer(Answer { terminal: header.terminal, id, result, position }))
            });
        }
    }

    /// Each is sent once on a connection.
    pub fn send_orders(&mut self) {
        let (hub, Some(login)) =
            (self.hub.clone(), self.login.filter(|_| self.line.terminal.get().is_some()))
        else {
            return;
        };
        let orders = hub.orders.borrow();
        let open = orders.open(login.terminal);
        for order in open.clone() {
            let (serial, sent) = (self.serial, &mut self.seldom().sent);
            sent.retain(|(id, _)| open.clone().any(|order| order.id == *id));
            if sent.iter().all(|(id, _)| *id != order.id) {
                sent.push((order.id, Some(serial)));
                hub.counts.add(Count::Sent, 1);
                match &order.text {
                    Some(text) => {
                        self.reply(&login, message::TEXT, &message::text(&login, text, order.speak))
                    }
                    None => self.reply(&login, message::LOCATE, &[]),
                }
            }
        }
    }

    /// After this, `replies` may be sent.
    pub async fn settle(&mut self) {
        while let Some(ticket) = self.tickets.iter_mut().find_map(Option::take) {
            ticket.wait().await;
            if self.tickets[1].is_none() {
                self.finish_registration();
            }
        }
    }

    /// Another gateway may have come first in the log.
    fn finish_registration(&mut self) {
        let Some((header, code, record)) = self.seldom.as_mut().and_then(|seldom| seldom.registration.take())
        else {
            return;
        };
        if self.line.terminal.get().is_none() {
            self.drop_parts();
            self.seldom = None;
        }
        if self.hub.roster.borrow().check(header.terminal, &code).is_none() {
            return self.refuse(&header, Refusal::Taken);
        }
        self.hub.counts.add(Count::Registered, 1);
        self.pass_on(&header, record);
        self.reply(&header, message::REGISTERED, &message::registered(&header, Ok(&code)));
    }
}
