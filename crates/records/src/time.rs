//! Times as files spell them. What could mean two moments is refused, never guessed.

use std::ops::ControlFlow;

use ebbway_crds::{DateOrder, RepeatedHour, TimeField};
use jiff::{
    civil::{Date, DateTime, Time},
    fmt::temporal::Pieces,
    tz::{AmbiguousOffset, Offset, TimeZone},
};

use crate::{
    Timestamp,
    number::{self, take_digits},
};

#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub(crate) enum TimeError {
    #[error("is not a time: write one as 2024-01-31T08:00:00Z, or as seconds or milliseconds since 1970")]
    Unreadable,
    #[error("is ambiguous: set `time.dateOrder` to dayFirst or monthFirst")]
    DateOrder,
    #[error("happens twice as summer time ends: give times an offset, or set `time.repeatedHour`")]
    RepeatedHour,
    #[error("does not exist in `time.zone`, whose clocks skip it as summer time begins")]
    SkippedHour,
    #[error("has lost its last digits, as in a spreadsheet: export it in full")]
    Rounded,
    #[error("looks like a spreadsheet's day number: export it as a date and time")]
    DayNumber,
}

/// The length of `2024-01-31T08:00:`.
const MINUTE_LEN: usize = 17;

#[derive(Clone, Debug)]
pub(crate) struct TimeParser {
    zone: TimeZone,
    pub date_order: Option<DateOrder>,
    repeated_hour: Option<RepeatedHour>,
    /// Neighbouring records mostly share all but their seconds.
    minute: Option<Minute>,
}

#[derive(Clone, Debug)]
struct Minute {
    before_seconds: [u8; MINUTE_LEN],
    after_seconds: Vec<u8>,
    start: Timestamp,
}

impl Minute {
    #[inline(always)]
    fn time_of(&self, text: &[u8]) -> Option<Timestamp> {
        let (seconds_us, after_seconds) = seconds_us(text.strip_prefix(&self.before_seconds)?)?;
        // Mostly nothing or `Z` follows, which is not worth a call to compare.
        let is_alike = match (&self.after_seconds[..], after_seconds) {
            ([], []) => true,
            ([known], [found]) => known == found,
            (known, found) => known == found,
        };
        is_alike.then_some(Timestamp(self.start.0 + seconds_us))
    }
}

impl TimeParser {
    pub fn new(spec: &TimeField) -> Result<Self, jiff::Error> {
        Ok(Self {
            zone: spec.time_zone()?,
            date_order: spec.date_order,
            repeated_hour: spec.repeated_hour,
            minute: None,
        })
    }

    #[inline(always)]
    pub fn parse(&mut self, text: &[u8]) -> Result<Timestamp, TimeError> {
        self.parse_quickly(text).map_or_else(|| self.parse_and_remember(text), Ok)
    }

    #[inline(always)]
    fn parse_quickly(&self, text: &[u8]) -> Option<Timestamp> {
        self.minute.as_ref().and_then(|minute| minute.time_of(text)).or_else(|| epoch(text))
    }

    #[inline(never)]
    fn parse_and_remember(&mut self, text: &[u8]) -> Result<Timestamp, TimeError> {
        let text = text.trim_ascii();
        if let Some(time) = self.parse_quickly(text) {
            return Ok(time);
        }
        let time = self.parse_spelled(text)?;
        if let Some((before_seconds @ [.., b':', _, _, b':'], rest)) = text.split_first_chunk::<MINUTE_LEN>()
            && let Some((seconds_us, after_seconds)) = seconds_us(rest)
        {
            let mut reused = self.minute.take().map(|minute| minute.after_seconds).unwrap_or_default();
            after_seconds.clone_into(&mut reused);
            self.minute = Some(Minute {
                before_seconds: *before_seconds,
                after_seconds: reused,
                start: Timestamp(time.0 - seconds_us),
            });
        }
        Ok(time)
    }

    /// Continues if this time leaves the order of day and month open, and others may not.
    pub fn date_order_of(&self, text: &[u8]) -> ControlFlow<Option<DateOrder>> {
        let (_, rest) = take_digits(text, 0);
        let is_open = matches!(rest, [b'/' | b'-', b'0'..=b'9', ..] if text.len() - rest.len() <= 2);
        let reads = |order| Self { date_order: Some(order), ..self.clone() }.parse_spelled(text).is_ok();
        match self.parse_spelled(text) {
            Err(_) if self.date_order.is_none() => ControlFlow::Continue(()),
            _ if self.date_order.is_some() || !is_open => ControlFlow::Break(None),
            _ => match (reads(DateOrder::DayFirst), reads(DateOrder::MonthFirst)) {
                (true, false) => ControlFlow::Break(Some(DateOrder::DayFirst)),
                (false, true) => ControlFlow::Break(Some(DateOrder::MonthFirst)),
                _ => ControlFlow::Continue(()),
            },
        }
    }

    #[inline(never)]
    fn parse_spelled(&self, text: &[u8]) -> Result<Timestamp, TimeError> {
        let text = str::from_utf8(text).map_err(|_| TimeError::Unreadable)?.trim();
        let mut named_zone = None;
        let (local, offset) = if let Ok(pieces) = Pieces::parse(text) {
            named_zone = pieces.to_time_zone().map_err(|_| TimeError::Unreadable)?;
            (pieces.date().to_datetime(pieces.time().unwrap_or_default()), pieces.to_numeric_offset())
        } else if text.len() == 14 && text.bytes().all(|b| b.is_ascii_digit()) {
            (DateTime::strptime("%Y%m%d%H%M%S", text).map_err(|_| TimeError::Unreadable)?, None)
        } else if let Some(number) = number::parse(text.as_bytes()) {
            return unusual_epoch(text, number);
        } else {
            self.by_hand(text)?
        };
        let offset = match offset
            .ok_or_else(|| named_zone.as_ref().unwrap_or(&self.zone).to_ambiguous_timestamp(local).offset())
        {
            Ok(offset) | Err(AmbiguousOffset::Unambiguous { offset }) => offset,
            Err(AmbiguousOffset::Gap { .. }) => return Err(TimeError::SkippedHour),
            Err(AmbiguousOffset::Fold { before, after }) => {
                match self.repeated_hour.ok_or(TimeError::RepeatedHour)? {
                    RepeatedHour::First => before,
                    RepeatedHour::Second => after,
                }
            }
        };
        let time = offset.to_timestamp(local).map_err(|_| TimeError::Unreadable)?;
        Ok(Timestamp(time.as_nanosecond().div_euclid(1000) as i64))
    }

    /// Such as `31.01.2024 8:05`, `1/31/2024 8:05:00 PM` or `Wed, 31 Jan 2024 08:05:00 GMT+8`.
    fn by_hand(&self, text: &str) -> Result<(DateTime, Option<Offset>), TimeError> {
        let clock_start =
            text.find(':').map(|colon| text[..colon].trim_end_matches(|c: char| c.is_ascii_digit()).len());
        let (date, clock) = text.split_at(clock_start.unwrap_or(text.len()));
        let (time, offset) = if clock.is_empty() { Some(Default::default()) } else { time_of_day(clock) }
            .ok_or(TimeError::Unreadable)?;
        Ok((self.date(date.trim_end_matches('T'))?.to_datetime(time), offset))
    }

    fn date(&self, text: &str) -> Result<Date, TimeError> {
        let is = |word: &str, name: &str| word.get(..3).is_some_and(|start| start.eq_ignore_ascii_case(name));
        let month_of = |word: &str| {
            (1..)
                .zip("jan feb mar apr may jun jul aug sep oct nov dec".split(' '))
                .find(|(_, name)| is(word, name))
        };
        let mut words = text.split([' ', '\u{a0}', '-', '/', '.', ',', '年', '月', '日']).filter(|word| {
            !word.is_empty() && !"mon tue wed thu fri sat sun".split(' ').any(|name| is(word, name))
        });
        let [Some(first), Some(second), Some(third), None] = std::array::from_fn(|_| words.next()) else {
            return Err(TimeError::Unreadable);
        };
        let number = |word: &str| {
            month_of(word).map(|(month, _)| month).or(word.parse::<i16>().ok()).ok_or(TimeError::Unreadable)
        };
        let (a, b, c) = (number(first)?, number(second)?, number(third)?);
        let (year, month, day) = if first.len() == 4 && a > 12 {
            (a, b, c)
        } else {
            let evident = match (month_of(first), month_of(second)) {
                (Some(_), _) => Some(DateOrder::MonthFirst),
                (_, Some(_)) => Some(DateOrder::DayFirst),
                _ if self.date_order.is_some() || third.len() != 4 => self.date_order,
                _ if a > 12 || a == b || text.contains('.') && b <= 12 => Some(DateOrder::DayFirst),
                _ => (b > 12).then_some(DateOrder::MonthFirst),
            };
            let year = if third.len() == 2 { 2000 + c } else { c };
            if evident.ok_or(TimeError::DateOrder)? == DateOrder::DayFirst {
                (year, b, a)
            } else {
                (year, a, b)
            }
        };
        let date = || Date::new(year, month.try_into().ok()?, day.try_into().ok()?).ok();
        date().ok_or(TimeError::Unreadable)
    }
}

/// Reads `SS` or `SS.fff` from the front of `text`.
#[inline(always)]
fn seconds_us(text: &[u8]) -> Option<(i64, &[u8])> {
    let [tens @ b'0'..=b'5', ones @ b'0'..=b'9', rest @ ..] = text else { return None };
    let (fraction_us, after) = fraction_us(rest);
    Some((i64::from((tens - b'0') * 10 + (ones - b'0')) * 1_000_000 + fraction_us, after))
}

/// Reads a fraction of a second from the front of `text`, if one is there.
#[inline]
fn fraction_us(text: &[u8]) -> (i64, &[u8]) {
    const NANOS_PER_DIGIT: [u64; 10] =
        [0, 100_000_000, 10_000_000, 1_000_000, 100_000, 10_000, 1000, 100, 10, 1];
    let [b'.' | b',', digits @ ..] = text else { return (0, text) };
    let (value, rest) = take_digits(digits, 0);
    match digits.len() - rest.len() {
        count @ 1..=9 => ((value * NANOS_PER_DIGIT[count] / 1000) as i64, rest),
        _ => (0, text),
    }
}

/// The number of digits tells the unit: any other would give a date outside 1973 to 2286.
#[inline]
fn epoch(text: &[u8]) -> Option<Timestamp> {
    let (whole, rest) = number::take_many_digits(text);
    let (fraction_us, []) = fraction_us(rest) else { return None };
    Some(Timestamp(match text.len() - rest.len() {
        9..=11 => whole as i64 * 1_000_000 + fraction_us,
        12 | 13 => whole as i64 * 1000 + fraction_us / 1000,
        15 | 16 => whole as i64,
        18 | 19 => (whole / 1000) as i64,
        _ => return None,
    }))
}

fn unusual_epoch(text: &str, number: f64) -> Result<Timestamp, TimeError> {
    match number.abs() {
        _ if text.find("E+").is_some_and(|digits| digits < 11) => Err(TimeError::Rounded),
        36_526.0..73_051.0 if text.contains(['.', ',']) => Err(TimeError::DayNumber),
        ..1e11 => Ok(Timestamp((number * 1e6).round() as i64)),
        ..1e13 => Ok(Timestamp((number * 1e3).round() as i64)),
        _ => Err(TimeError::Unreadable),
    }
}

fn time_of_day(text: &str) -> Option<(Time, Option<Offset>)> {
    let text = text.to_ascii_uppercase();
    let (clock, rest) =
        text.split_at(text.find(|c: char| !matches!(c, '0'..='9' | ':' | '.' | ',')).unwrap_or(text.len()));
    let time: Time = format!("{}{clock}", if clock.find(':') == Some(1) { "0" } else { "" }).parse().ok()?;
    let (hour, zone) = match rest.trim().split_at_checked(2) {
        Some(("AM", zone)) if time.hour() <= 12 => (time.hour() % 12, zone.trim()),
        Some(("PM", zone)) => (time.hour() % 12 + 12, zone.trim()),
        _ => (time.hour(), rest.trim()),
    };
    let offset = if zone.is_empty() { None } else { Some(offset(zone)?) };
    Some((time.with().hour(hour).build().ok()?, offset))
}

/// Abbreviations such as CST name several zones, so only offsets and UTC are taken.
fn offset(text: &str) -> Option<Offset> {
    let text = ["UTC", "GMT", "Z"]
        .iter()
        .fold(text, |text, name| text.trim_start_matches(name).trim_end_matches(name).trim());
    let Some((sign, digits)) = text.split_at_checked(1) else {
        return text.is_empty().then_some(Offset::UTC);
    };
    let padding = if digits.find(':').unwrap_or(digits.len()) == 1 { "0" } else { "" };
    Pieces::parse(&format!("2000-01-01T00:00{sign}{padding}{digits}")).ok()?.to_numeric_offset()
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn berlin() -> TimeField {
        TimeField { zone: Some("Europe/Berlin".into()), ..TimeField::default() }
    }

    fn read(spec: &TimeField, text: &str) -> Result<String, TimeError> {
        TimeParser::new(spec).unwrap().parse(text.as_bytes()).map(|time| time.to_string())
    }

    #[test]
    fn spellings_of_one_moment_agree() {
        for text in [
            "2024-01-31T19:05:00Z",
            "2024-01-31 20:05:00",
            "2024-01-31 20:05",
            "2024-02-01T03:05:00[Asia/Shanghai]",
            "2024-01-31T14:05:00.000-0500",
            "2024-01-31 19:05:00 UTC",
            "2024-01-31 20:05:00 +0100",
            "2024/1/31 20:05:00",
            "2024年1月31日 20:05:00",
            "20240131200500",
            "31.01.2024 20:05",
            "31/01/2024 20:05:00",
            "1/31/2024 8:05:00 pm",
            "Jan 31, 2024, 8:05\u{202f}PM",
            "31-Jan-24 20:05",
            "Thu, 1 February 2024 03:05:00 GMT+8",
            "1706727900",
            "1706727900.0",
            "1706727900000",
            "1706727900000000000",
            "1.7067279e9",
        ] {
            assert_eq!(read(&berlin(), text).as_deref(), Ok("2024-01-31T19:05:00Z"), "{text}");
        }
        assert_eq!(read(&berlin(), "1706727900,25").unwrap(), "2024-01-31T19:05:00.25Z");
    }

    #[test]
    fn what_is_ambiguous_is_refused_until_the_spec_settles_it() {
        for (text, error) in [
            ("01/02/2024 10:00", TimeError::DateOrder),
            ("24-01-31 10:00", TimeError::DateOrder),
            ("2024-10-27 02:30:00", TimeError::RepeatedHour),
            ("2024-03-31 02:30:00", TimeError::SkippedHour),
            ("1.70673E+09", TimeError::Rounded),
            ("45322.83681", TimeError::DayNumber),
            ("2024-02-30 10:00:00", TimeError::Unreadable),
            ("2024-01-31 10:00:00 CST", TimeError::Unreadable),
        ] {
            assert_eq!(read(&berlin(), text), Err(error), "{text}");
        }
        let settled = TimeField {
            date_order: Some(DateOrder::MonthFirst),
            repeated_hour: Some(RepeatedHour::Second),
            ..berlin()
        };
        assert_eq!(read(&settled, "01/02/2024 10:00").unwrap(), "2024-01-02T09:00:00Z");
        assert_eq!(read(&settled, "2024-10-27 02:30:00").unwrap(), "2024-10-27T01:30:00Z");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn remembering_the_minute_changes_nothing(
            texts in prop::collection::vec(r"(2024-10-27T0|27\.10\.2024 0)[12]:59:[056][09](\.[0-9]{0,10})?(Z|\+01:00| PM|7)?", 200),
        ) {
            let mut parser = TimeParser::new(&berlin()).unwrap();
            for text in texts {
                prop_assert_eq!(parser.parse(text.as_bytes()), parser.parse_spelled(text.as_bytes()), "{}", text);
            }
        }
    }
}
