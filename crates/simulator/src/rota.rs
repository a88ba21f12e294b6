use std::{cmp::Reverse, collections::BinaryHeap, ops::Range};

use ebbway_records::Timestamp;
use rand::RngExt;

use crate::{Region, Report, activity::DAY_S, fleet::Vehicle};

const SPELL_S: Range<i64> = 20 * 60..70 * 60;

/// A fleet with always the same number on the road. Every vehicle first reports once, in the day before the start.
pub struct Rota {
    region: Region,
    vehicles: u32,
    start_s: i64,
    parked: Range<u32>,
    /// Each is driven by its vehicles in turn: the one of now, its number, and when it stops.
    seats: Vec<(Vehicle, u32, i64)>,
    next_reports: BinaryHeap<Reverse<(i64, u32)>>,
}

impl Rota {
    pub fn new(region: Region, vehicles: u32, on_the_road: u32, start: Timestamp) -> Self {
        let (start_s, mut next_reports) = (start.0.div_euclid(1_000_000), BinaryHeap::new());
        let seat = |number| {
            let mut vehicle = Vehicle::new(region, number, 0);
            next_reports.push(Reverse((start_s + vehicle.random.random_range(0..8), number)));
            let end_s = start_s + vehicle.random.random_range(0..SPELL_S.end);
            (vehicle, number, end_s)
        };
        Self {
            seats: (0..on_the_road.min(vehicles)).map(seat).collect(),
            region,
            vehicles,
            start_s,
            parked: 0..vehicles,
            next_reports,
        }
    }
}

impl Iterator for Rota {
    type Item = Report;

    fn next(&mut self) -> Option<Report> {
        if let Some(number) = self.parked.next() {
            let time_s = self.start_s - DAY_S + DAY_S * i64::from(number) / i64::from(self.vehicles);
            return Some(Vehicle::new(self.region, number, 0).report(number, time_s));
        }
        let (seats, mut earliest) = (self.seats.len() as u32, self.next_reports.peek_mut()?);
        let Reverse((time_s, seat)) = *earliest;
        let (vehicle, number, end_s) = &mut self.seats[seat as usize];
        if time_s > *end_s && seat + seats < self.vehicles {
            *number = Some(*number + seats).filter(|&next| next < self.vehicles).unwrap_or(seat);
            *vehicle = Vehicle::new(self.region, *number, 0);
            *end_s = time_s + vehicle.random.random_range(SPELL_S);
        }
        let (report, gap_s) = (vehicle.report(*number, time_s), vehicle.random.random_range(5..=8));
        vehicle.drive(gap_s as f64);
        *earliest = Reverse((time_s + gap_s, seat));
        Some(report)
    }
}
