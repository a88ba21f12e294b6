use ebbway_records::Timestamp;
use ebbway_simulator::{Fleet, Region};

const MIDNIGHT_S: i64 = 20_000 * 86_400;

fn fleet(seed: u64, vehicles: u32) -> Fleet {
    Fleet::new(Region { seed, cities: 3 }, vehicles, Timestamp::from_secs(MIDNIGHT_S))
}

#[test]
fn the_seed_decides_everything() {
    assert!(fleet(1, 50).take(5000).eq(fleet(1, 50).take(5000)));
    assert!(fleet(1, 50).take(5000).ne(fleet(2, 50).take(5000)));
}

#[test]
fn activity_is_that_of_the_measured_fleet() {
    const VEHICLES: usize = 500;
    const DAYS: usize = 4;
    let (mut daily_s, mut hourly, mut spells_s) = (vec![0; VEHICLES * DAYS], [0; 24], Vec::new());
    let mut ongoing: Vec<Option<(i64, i64)>> = vec![None; VEHICLES];
    let reports = fleet(1, VEHICLES as u32)
        .map(|report| (report.vehicle as usize, report.time.0 / 1_000_000 - MIDNIGHT_S));
    for (vehicle, second) in reports.take_while(|(_, second)| *second < DAYS as i64 * 86_400) {
        hourly[second as usize / 3600 % 24] += 1;
        let (start, last) = ongoing[vehicle].get_or_insert((second, second));
        if second - *last > 600 {
            spells_s.push(*last - std::mem::replace(start, second));
        } else if second != *last {
            assert!((5..=8).contains(&(second - *last)));
            daily_s[vehicle * DAYS + second as usize / 86_400] += second - *last;
        }
        *last = second;
    }
    for (lengths_s, under_s, expected) in [
        (&daily_s, 5 * 3600, 0.5),
        (&daily_s, 7 * 3600, 0.75),
        (&spells_s, 1, 0.18),
        (&spells_s, 1800, 0.37),
        (&spells_s, 2 * 3600, 0.9),
        (&spells_s, 4 * 3600, 0.97),
    ] {
        let share =
            lengths_s.iter().filter(|&&length| length < under_s).count() as f64 / lengths_s.len() as f64;
        assert!((share - expected).abs() < 0.025, "{share} are under {under_s} s");
    }
    let (night, evening) = (hourly[..6].iter().min().unwrap(), hourly[17..20].iter().max().unwrap());
    assert!(evening == hourly.iter().max().unwrap() && *evening > night * 10, "{hourly:?}");
}
