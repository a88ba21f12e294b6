//! A position as a line of JSON, which is what the source's topic holds.

use std::{collections::BTreeMap, fmt::Write};

use ebbway_crds::{Datum, ObdValue, Problem, Region, Source, TimeField};
use ebbway_geo::{Map, Point};
use jiff::{Timestamp, tz::TimeZone};

use crate::{Location, Terminal, message::Positions, obd, unsigned};

/// The id, length, field and decimals of each standard extra that is read.
const EXTRAS: [(u8, usize, &str, u32); 5] = [
    (0x01, 4, r#","odometer":"#, 1),
    (0x02, 2, r#","fuel":"#, 1),
    (0x03, 2, r#","recorderSpeed":"#, 1),
    (0x30, 1, r#","signal":"#, 0),
    (0x31, 1, r#","satellites":"#, 0),
];

#[derive(Clone, Copy)]
pub struct Report<'a> {
    pub terminal: Terminal,
    pub location: &'a Location<'a>,
    pub is_backlog: bool,
    pub received: Option<Timestamp>,
    /// From [`Recorder::pass_through`].
    pub passed_through: &'a [u8],
}

#[derive(Clone)]
pub struct Recorder {
    zone: TimeZone,
    zones: BTreeMap<Terminal, TimeZone>,
    obd: Vec<ObdValue>,
    /// For the positions that say they are shifted, unless the source says so of all.
    unshift: Option<Map>,
    /// The last `time` and `received`, spelled out.
    spelled: [(Option<Timestamp>, String); 2],
}

/// `name` has its comma and colon.
#[inline]
fn write_decimal(out: &mut Vec<u8>, name: &str, number: i64, decimals: u32) {
    out.extend_from_slice(name.as_bytes());
    out.extend((number < 0).then_some(b'-'));
    let (unit, mut digits) = (10u64.pow(decimals), itoa::Buffer::new());
    out.extend_from_slice(digits.format(number.unsigned_abs() / unit).as_bytes());
    if decimals > 0 {
        let point = out.len();
        out.extend_from_slice(digits.format(unit + number.unsigned_abs() % unit).as_bytes());
        out[point] = b'.';
    }
}

fn write_value(out: &mut Vec<u8>, spec: &ObdValue, carrier: &[u8]) {
    if let Some(value) = obd::read(spec, carrier) {
        out.extend_from_slice(format!(",{}:{value}", serde_json::json!(spec.name)).as_bytes());
    }
}

impl Recorder {
    /// Leaves positions as they are sent, by a clock at UTC+8.
    pub fn plain() -> Self {
        let (zones, obd, unshift, spelled) = Default::default();
        Self { zone: TimeZone::fixed(jiff::tz::offset(8)), zones, obd, unshift, spelled }
    }

    pub fn of(source: &Source, unshifted: &[Region]) -> Result<Self, Problem> {
        let (terminals, wrong) =
            (source.terminals.clone().unwrap_or_default(), |why: String| Problem::new("terminals", why));
        let zone = |name: Option<String>| {
            TimeField { zone: name, ..TimeField::default() }
                .time_zone()
                .map_err(|error| wrong(error.to_string()))
        };
        let zones = terminals
            .zones
            .into_iter()
            .map(|(terminal, name)| Ok((terminal.parse().map_err(wrong)?, zone(Some(name))?)));
        let is_wgs84 = source.position.as_ref().is_none_or(|position| position.datum == Datum::Wgs84);
        Ok(Self {
            zone: zone(source.time.as_ref().and_then(|time| time.zone.clone()))?,
            zones: zones.collect::<Result<_, Problem>>()?,
            obd: terminals.obd,
            unshift: is_wgs84.then(|| Map::new(Datum::Gcj02, unshifted)),
            spelled: Default::default(),
        })
    }

    /// The profile's values in a pass-through message, for the terminal's next record.
    pub fn pass_through(&self, kind: u8, data: &[u8]) -> Vec<u8> {
        let mut out = Vec::new();
        self.obd
            .iter()
            .filter(|spec| spec.pass_through == Some(kind))
            .for_each(|spec| write_value(&mut out, spec, data));
        out
    }

    fn write_time(&mut self, out: &mut Vec<u8>, name: &str, slot: usize, time: Option<Timestamp>) {
        let (last, spelled) = &mut self.spelled[slot];
        if time.is_some() && std::mem::replace(last, time) != time {
            spelled.clear();
            time.iter().for_each(|time| _ = write!(spelled, "\"{time}\""));
        }
        out.extend_from_slice(name.as_bytes());
        out.extend_from_slice(time.map_or("null", |_| spelled).as_bytes());
    }

    /// For positions that come from a log, and so have no time of receipt. Each is followed by a line feed.
    pub fn write_all(&mut self, terminal: Terminal, positions: Positions, out: &mut Vec<u8>) {
        let is_backlog = positions.is_backlog;
        for location in positions {
            self.write(
                &Report { terminal, location: &location, is_backlog, received: None, passed_through: &[] },
                out,
            );
            out.push(b'\n');
        }
    }

    /// Appends one object. With no fix a terminal's date may be stale, and the record then has that of its receipt.
    pub fn write(
        &mut self,
        &Report { terminal, location, is_backlog, received, passed_through }: &Report,
        out: &mut Vec<u8>,
    ) {
        let zone = self.zones.get(&terminal).unwrap_or(&self.zone);
        let stated = location.time.and_then(|time| zone.to_timestamp(time).ok());
        let most_s = if is_backlog { 31 * 86_400 } else { 600 };
        let is_stale = |received: Timestamp| {
            stated
                .is_none_or(|stated| !(-600..=most_s).contains(&(received.as_second() - stated.as_second())))
        };
        out.extend_from_slice(br#"{"id":""#);
        out.extend_from_slice(terminal.spell(&mut [0; 20]).as_bytes());
        self.write_time(
            out,
            r#"","time":"#,
            0,
            received.filter(|&received| !location.is_valid() && is_stale(received)).or(stated),
        );
        if received.is_some() {
            self.write_time(out, r#","received":"#, 1, received);
        }
        let (mut lat, mut lon) = (i64::from(location.lat), i64::from(location.lon));
        if let Some(map) = self.unshift.as_ref().filter(|_| location.is_shifted() && location.is_valid()) {
            let point = map.unproject(Point::new(lon as f64 / 1e6, lat as f64 / 1e6));
            (lat, lon) = ((point.lat * 1e6).round() as i64, (point.lon * 1e6).round() as i64);
        }
        // A record with no position keeps its alarms, where one with an impossible position would not.
        if location.is_on_earth() || received.is_none() {
            write_decimal(out, r#","lat":"#, lat, 6);
            write_decimal(out, r#","lon":"#, lon, 6);
        }
        write_decimal(out, r#","speed":"#, location.speed.into(), 1);
        write_decimal(out, r#","heading":"#, location.heading.into(), 0);
        write_decimal(out, r#","altitude":"#, location.altitude_m.into(), 0);
        out.extend_from_slice(if location.is_valid() { br#","valid":true"# } else { br#","valid":false"# });
        out.extend_from_slice(if location.has_ignition() {
            br#","ignition":true"#
        } else {
            br#","ignition":false"#
        });
        write_decimal(out, r#","alarms":"#, location.alarms.into(), 0);
        write_decimal(out, r#","status":"#, location.status.into(), 0);
        if is_backlog {
            out.extend_from_slice(br#","backlog":true"#);
        }
        self.write_extras(location, out);
        out.extend_from_slice(passed_through);
        out.push(b'}');
    }

    /// Of two with one id the first counts. Those that are not understood stay as they are, in `extras`.
    fn write_extras(&self, location: &Location, out: &mut Vec<u8>) {
        let (mut is_seen, mut others, mut rest) = ([false; 256], Vec::new(), location.extras);
        for (id, value) in location.extras() {
            let (whole, is_first) = (
                rest.split_off(..2 + value.len()).unwrap_or_default(),
                !std::mem::replace(&mut is_seen[usize::from(id)], true),
            );
            match EXTRAS.iter().find(|extra| is_first && (extra.0, extra.1) == (id, value.len())) {
                Some(&(_, _, name, decimals)) => write_decimal(out, name, unsigned(value) as i64, decimals),
                None => others.extend_from_slice(whole),
            }
            self.obd
                .iter()
                .filter(|spec| is_first && spec.extra == Some(id))
                .for_each(|spec| write_value(out, spec, value));
        }
        others.extend_from_slice(rest);
        if !others.is_empty() {
            out.extend_from_slice(br#","extras":""#);
            out.extend_from_slice(hex::encode(others).as_bytes());
            out.push(b'"');
        }
    }
}
