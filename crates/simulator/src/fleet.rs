use std::{
    cmp::Reverse,
    collections::BinaryHeap,
    ops::{Range, RangeInclusive},
};

use ebbway_geo::Point;
use ebbway_records::Timestamp;
use rand::RngExt;
use rand_pcg::Pcg64Mcg;

use crate::{
    Region,
    activity::{DAY_S, plan_day},
    city::Area,
    generator,
};

/// About 5 m.
const RECEIVER_NOISE_DEGREES: f64 = 5e-5;
const DAYTIME_S: Range<i64> = 6 * 3600..22 * 3600;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Report {
    pub vehicle: u32,
    pub time: Timestamp,
    pub point: Point,
    pub speed_kmh: f64,
}

/// The endless reports of a fleet, in time order. Its hours of the day are those of UTC.
pub struct Fleet {
    vehicles: Vec<Vehicle>,
    next_reports: BinaryHeap<Reverse<(i64, u32)>>,
    night_period_s: Option<i64>,
}

pub(crate) struct Vehicle {
    pub random: Pcg64Mcg,
    home: Area,
    /// The current spell is last.
    spells: Vec<RangeInclusive<i64>>,
    next_midnight_s: i64,
    point: Point,
    destination: Point,
    remaining_m: f64,
    cruise_kmh: f64,
    speed_kmh: f64,
}

impl Fleet {
    pub fn new(region: Region, vehicles: u32, start: Timestamp) -> Self {
        let start_s = start.0.div_euclid(1_000_000);
        // Planning from the day before brings in the spells that are under way at the start.
        let yesterday_s = (start_s.div_euclid(DAY_S) - 1) * DAY_S;
        let mut vehicles: Vec<_> =
            (0..vehicles).map(|number| Vehicle::new(region, number, yesterday_s)).collect();
        let first_report = |(vehicle, number): (&mut Vehicle, u32)| {
            let from_s = start_s + vehicle.random.random_range(0..8);
            Reverse((vehicle.first_active_s(from_s), number))
        };
        Self {
            next_reports: vehicles.iter_mut().zip(0..).map(first_report).collect(),
            vehicles,
            night_period_s: None,
        }
    }

    /// At night the vehicles report only about this often.
    pub fn slower_at_night(self, period_s: Option<u32>) -> Self {
        Self { night_period_s: period_s.map(i64::from), ..self }
    }
}

impl Iterator for Fleet {
    type Item = Report;

    fn next(&mut self) -> Option<Report> {
        let mut earliest = self.next_reports.peek_mut()?;
        let Reverse((time_s, number)) = *earliest;
        let vehicle = &mut self.vehicles[number as usize];
        let report = vehicle.report(number, time_s);
        let night_period_s = self.night_period_s.filter(|_| !DAYTIME_S.contains(&time_s.rem_euclid(DAY_S)));
        let gap_s =
            vehicle.random.random_range(night_period_s.map_or(5..=8, |period_s| period_s..=period_s + 3));
        let next_s = vehicle.first_active_s(time_s + gap_s);
        if next_s == time_s + gap_s {
            vehicle.drive(gap_s as f64)
        } else {
            vehicle.speed_kmh = 0.0
        }
        *earliest = Reverse((next_s, number));
        Some(report)
    }
}

impl Vehicle {
    pub fn new(region: Region, number: u32, next_midnight_s: i64) -> Self {
        let (mut random, home) = (generator(region.seed, b'v', number), region.home(number));
        let point = home.random_place(&mut random);
        Self {
            random,
            home,
            spells: Vec::new(),
            next_midnight_s,
            point,
            destination: point,
            remaining_m: 0.0,
            cruise_kmh: 0.0,
            speed_kmh: 0.0,
        }
    }

    pub fn report(&mut self, number: u32, time_s: i64) -> Report {
        let [east, north] =
            [(); 2].map(|()| self.random.random_range(-RECEIVER_NOISE_DEGREES..RECEIVER_NOISE_DEGREES));
        let point = Point::new(self.point.lon + east, self.point.lat + north);
        Report { vehicle: number, time: Timestamp::from_secs(time_s), point, speed_kmh: self.speed_kmh }
    }

    /// The first second from `from_s` on in which the engine runs.
    fn first_active_s(&mut self, from_s: i64) -> i64 {
        let mut busy_until_s = self.next_midnight_s - DAY_S;
        loop {
            match self.spells.last() {
                Some(spell) if from_s <= *spell.end() => return from_s.max(*spell.start()),
                Some(spell) => {
                    busy_until_s = *spell.end();
                    self.spells.pop();
                }
                None => {
                    self.spells = plan_day(self.next_midnight_s, busy_until_s, &mut self.random);
                    self.next_midnight_s += DAY_S;
                }
            }
        }
    }

    pub fn drive(&mut self, seconds: f64) {
        if self.remaining_m <= 0.0 {
            self.destination = self.home.random_place(&mut self.random);
            self.remaining_m = self.point.distance_m(self.destination).max(1.0);
            let is_hurried = self.random.random_bool(0.05);
            self.cruise_kmh = self.random.random_range(if is_hurried { 80.0..120.0 } else { 25.0..70.0 });
        }
        let is_at_a_red_light = self.random.random_bool(0.02);
        let wanted_kmh =
            if is_at_a_red_light { 0.0 } else { self.cruise_kmh + self.random.random_range(-5.0..5.0) };
        self.speed_kmh += (wanted_kmh - self.speed_kmh).clamp(-8.0 * seconds, 4.0 * seconds);
        let step_m = self.speed_kmh / 3.6 * seconds;
        self.point = self.point.towards(self.destination, (step_m / self.remaining_m).min(1.0));
        self.remaining_m -= step_m;
    }
}
