use std::thread;

use anyhow::Result;
use ebbway_e2e::{
    server::eventually,
    terminal::{self, Terminal, position},
};
use ebbway_jt808::message::*;
use serde_json::{Value, json};

use crate::{harness::*, platform::*};

in_both_settings!(
    a_vehicle_is_found_followed_commanded_and_removed,
    fences_are_edited_while_vehicles_drive_and_outlast_a_kill,
    bad_requests_say_what_is_wrong
);

const VAN: u64 = 13_800_138_000;
const KEY: &str = "013800138000";
const ALWAYS: &str = "from=2001-01-01&to=2060-01-01";

fn join(platform: &Platform, number: u64) -> Result<Terminal> {
    eventually("the enrolment", || {
        Ok(Terminal::join(&platform.terminals, number).ok().map(|(terminal, _)| terminal))
    })
}

fn report(terminal: &mut Terminal, second: i64, lon: f64, speed_kmh: u16) -> Result<()> {
    assert_eq!(terminal.ask(POSITION, &position(&terminal::fix(second, [lon, 31.2], speed_kmh)))?, 0);
    Ok(())
}

fn column(items: &Value, field: &str) -> Value {
    items.as_array().unwrap().iter().map(|item| item[field].clone()).collect()
}

fn a_vehicle_is_found_followed_commanded_and_removed(setting: Setting) -> Result<()> {
    let platform = Platform::start(setting, |site| {
        let stages = site.spec["stages"].as_array_mut().unwrap();
        stages.push(json!({"name": "trips", "input": "cars", "trips": {}}));
        stages.push(json!({"name": "fast", "query": {"sql": "SELECT id, speed FROM cars WHERE speed > 60"}}));
    })?;
    let api = &platform.api;
    let enrolled =
        api.call("POST vehicles", json!([{"key": VAN.to_string(), "plate": "沪A·100%Ü"}, {"key": "7"}]))?;
    assert_eq!(enrolled, json!({"enrolled": 2}));
    let (mut van, mut other, mut stream) =
        (join(&platform, VAN)?, join(&platform, 7)?, api.stream(&format!("key={VAN}"))?);

    // It stands for 5 min, drives 1.9 km east in 100 s, and stands for 5 min. Three fixes come late, and one is a jump.
    let start_s = jiff::Timestamp::now().as_second() - 700;
    let fix = |step: i64| {
        terminal::fix(
            start_s + 10 * step,
            [DEPOT + 0.002 * (step.clamp(30, 40) - 30) as f64, 31.2],
            if (31..40).contains(&step) { 68 } else { 0 },
        )
    };
    let in_time = Vec::from_iter((0..=70).filter(|step| ![5, 35].contains(step)).map(fix));
    report(&mut other, start_s, 100.0, 0)?;
    for fixes in in_time.chunks(20).chain([&[
        fix(5),
        fix(35),
        fix(35),
        fix(70),
        terminal::fix(start_s + 55, [122.4, 31.2], 0),
    ][..]])
    {
        assert_eq!(van.ask(BATCH, &terminal::batch(fixes, false))?, 0);
    }
    let (mut has_moved, mut has_left) = (false, false);
    assert!(stream.any(|(name, item)| {
        has_moved |= name == "positions" && item == json!([KEY, (start_s + 700) * 1000, 31.2, 121.42, 0.0]);
        has_left |= name == "alerts" && item["type"] == "fence.exit";
        assert!(item[0] == KEY || item["key"] == KEY && item["type"] != "row", "{item}");
        has_moved && has_left
    }));

    let track = api.await_answer(&format!("vehicles/{VAN}/track?{ALWAYS}"), |track| {
        track["fixes"].as_array().unwrap().len() == 71
    })?;
    assert_eq!(
        json!([track["distance"], track["drivingTime"], column(&track["stops"], "duration")]),
        json!([1906.0, 100.0, [300.0, 300.0]])
    );
    let [from, to] = [300, 320].map(|second| jiff::Timestamp::from_second(start_s + second).unwrap());
    let part = |more: &str| {
        api.get(&format!(
            "vehicles/{KEY}/track?from={}&to={to}&{more}",
            from.display_with_offset(jiff::tz::offset(8))
        ))
    };
    assert_eq!(
        part("format=csv")?,
        format!(
            "time,lat,lon,speed\n{from},31.2,121.4,0\n{},31.2,121.402,68\n",
            from + jiff::SignedDuration::from_secs(10)
        )
    );
    assert_eq!(
        part("format=geojson")?["features"][0]["geometry"]["coordinates"],
        json!([[121.4, 31.2], [121.402, 31.2]])
    );
    for (datum, east) in [("gcj02", 121.4046), ("bd09", 121.4112)] {
        assert!((part(&format!("datum={datum}"))?["fixes"][0]["lon"].as_f64().unwrap() - east).abs() < 2e-4);
    }

    api.await_answer("vehicles?bbox=121.41,31,122,32", |page| column(&page["items"], "key") == json!([KEY]))?;
    api.await_answer("vehicles?search=test", |page| {
        column(&page["items"], "key") == json!(["000000000007"])
    })?;
    for (query, found) in [
        ("search=沪a 100", 1),
        ("search=0%25ü", 1),
        ("search=1%25ü", 0),
        ("search=138_", 0),
        ("search=8001", 1),
        ("bbox=110,0,105,90", 2),
        ("bbox=130,0,110,90", 1),
    ] {
        assert_eq!(api.all(&format!("vehicles?limit=1&{query}"))?.len(), found, "{query}");
    }
    let from = if setting == Setting::Run { "history" } else { "live" };
    let latest = api.await_answer(&format!("vehicles/{KEY}"), |latest| {
        latest["from"] == from && latest["fix"] == track["fixes"][70]
    })?;
    assert_eq!(latest["plate"], "沪A·100%Ü");
    assert!(setting == Setting::Run || latest["stages"]["zones"] == json!({"fences": []}));

    let events = json!(
        api.all(&format!("events?key={KEY}&limit=2&type=fence.enter,overspeed.end,trip.end,trip.start"))?
    );
    let mut kinds = column(&events, "type").as_array().unwrap().clone();
    kinds[..2].sort_by_key(Value::to_string);
    assert_eq!(kinds, ["overspeed.end", "trip.end", "trip.start", "fence.enter"]);
    let trips = api.get(&format!("trips?key={VAN}"))?["items"].clone();
    assert_eq!(
        json!([column(&trips, "start"), column(&trips, "distance")]),
        json!([[track["fixes"][30]["time"]], [1906.0]])
    );
    assert_eq!(
        column(&json!(api.all("results?stage=fast&limit=3")?), "row"),
        json!(vec![json!({"id": KEY, "speed": 68.0}); 8])
    );
    let pipeline = api.await_answer("pipeline", |pipeline| pipeline["records"] == 75)?;
    assert_eq!(
        pipeline["stages"][3],
        json!({"name": "fast", "kind": "query", "inputs": ["cars"], "sql": "SELECT id, speed FROM cars WHERE speed > 60", "events": 8})
    );
    api.await_answer("pipeline", |pipeline| {
        pipeline["residentKeys"].as_u64().unwrap() + pipeline["inactiveKeys"].as_u64().unwrap() == 2
    })?;
    assert_eq!(pipeline["curve"].as_array().unwrap().last().unwrap()["hitRate"], 1.0);

    thread::scope(|scope| {
        let send = |command| api.call(&format!("POST vehicles/{KEY}/commands"), command);
        let answers = scope.spawn(move || {
            send(json!({"type": "text", "text": "回来"})).and(send(json!({"type": "locate"})))
        });
        assert_eq!(van.text()?, "回来");
        let (request, _) = van.hear()?;
        van.say(LOCATED, &[&request.serial.to_be_bytes()[..], &position(&fix(70))].concat())?;
        assert_eq!(answers.join().unwrap()?["position"]["lon"], 121.42);
        anyhow::Ok(())
    })?;

    report(&mut van, start_s + 701, 121.42, 99)?;
    api.call(&format!("DELETE vehicles/{VAN}"), Value::Null)?;
    assert!(van.is_closed());
    for path in ["events", "results", "vehicles?search=138", "trips"] {
        api.await_answer(path, |page| page["items"] == json!([]))?;
    }
    eventually("the vehicle to go", || {
        Ok((api.attempt(&format!("GET vehicles/{KEY}"), &Value::Null)?.0 == 404).then_some(()))
    })?;
    assert_eq!(api.attempt(&format!("GET vehicles/{KEY}/track?{ALWAYS}"), &Value::Null)?.0, 404);
    assert_eq!(column(&api.get(&format!("vehicles/7/track?{ALWAYS}"))?["fixes"], "lon"), json!([100.0]));
    Ok(())
}

fn fences_are_edited_while_vehicles_drive_and_outlast_a_kill(setting: Setting) -> Result<()> {
    let mut platform = Platform::start(setting, |site| {
        site.spec["stages"][0]["geofence"]["datum"] = "gcj02".into();
        site.spec["sources"][0]["terminals"]["enrolment"] = "open".into();
    })?;
    let (name, path) = ("<b>yard/1</b>", "fences/%3Cb%3Eyard%2F1%3C%2Fb%3E");
    let mut yard = circle("its own name", 121.5);
    yard["properties"]["vehicles"] = json!(["1"]);
    platform.api.call(&format!("PUT {path}"), yard)?;
    let mut second = jiff::Timestamp::now().as_second() - 590;
    let mut drive_until = |platform: &Platform, terminals: &mut [Terminal], wanted: &[&str]| {
        eventually("the events", || {
            second += 1;
            terminals.iter_mut().try_for_each(|terminal| report(terminal, second, 121.5, 0))?;
            let events = platform.api.all("events?stage=zones")?;
            assert!(
                events.iter().all(|event| event["fence"] == name) && events.len() <= wanted.len(),
                "{events:?}"
            );
            let mut found = Vec::from_iter(events.iter().map(|event| {
                format!("{} {}", &event["key"].as_str().unwrap()[11..], event["type"].as_str().unwrap())
            }));
            found.sort();
            Ok((found == wanted).then_some(()))
        })
    };
    let mut terminals = [join(&platform, 1)?, join(&platform, 2)?];
    drive_until(&platform, &mut terminals, &["1 fence.enter"])?;
    platform.api.call(&format!("PATCH {path}/vehicles"), json!({"add": ["2", "3"], "remove": ["1"]}))?;
    drive_until(&platform, &mut terminals, &["1 fence.enter", "1 fence.exit", "2 fence.enter"])?;

    platform.restart()?;
    let api = &platform.api;
    let names = |query: &str| {
        anyhow::Ok(column(&column(&api.get(&format!("fences?{query}"))?["features"], "properties"), "name"))
    };
    assert_eq!([names("vehicle=1")?, names("vehicle=3")?], [json!(["depot"]), json!(["depot", name])]);
    assert_eq!(
        names(&format!("cursor={}", api.get("fences?limit=1")?["next"].as_str().unwrap()))?,
        json!([name])
    );
    let fence = &api.get(path)?["features"][0];
    assert_eq!(
        fence["properties"],
        json!({"name": name, "radius": 100.0, "vehicles": ["000000000002", "000000000003"]})
    );
    assert_eq!(fence["geometry"]["coordinates"], json!([121.5, 31.2]));
    assert!(
        api.get(&format!("{path}?datum=gcj02"))?["features"][0]["geometry"]["coordinates"][0].as_f64()
            > Some(121.504)
    );
    api.call(&format!("DELETE {path}"), Value::Null)?;
    drive_until(&platform, &mut [], &["1 fence.enter", "1 fence.exit", "2 fence.enter", "2 fence.exit"])
}

fn bad_requests_say_what_is_wrong(setting: Setting) -> Result<()> {
    let platform =
        Platform::start(setting, |site| site.spec["sources"][0]["terminals"]["enrolled"] = json!(["5"]))?;
    let (none, line) = (Value::Null, json!({"type": "Polygon", "coordinates": [[[0, 0], [1, 1]]]}));
    for (call, body, status, says) in [
        ("GET vehicles?limit=0", &none, 400, "from 1 to 10000"),
        ("GET vehicles?bbox=1,2,3", &none, 400, "west,south,east,north"),
        ("GET vehicles?serch=a", &none, 400, "unknown field `serch`"),
        ("GET vehicles/a%00b", &none, 404, "there is no vehicle"),
        ("GET vehicles/1/track?from=yesterday&to=2027-01-01", &none, 400, "neither a date"),
        ("GET vehicles/1/track?from=2027-01-02&to=2027-01-01", &none, 422, "before `from`"),
        ("GET vehicles/1/track?from=0001-01-01&to=9999-01-01&datum=mars", &none, 400, "gcj02"),
        ("GET events?cursor=x", &none, 422, "`cursor`"),
        ("GET events?from=0000-01-01&to=9999-12-30&key=';--%00", &none, 200, r#""items":[]"#),
        ("POST vehicles", &json!([{"key": "1"}, {"key": "van"}]), 422, "vehicle 2: "),
        (
            "POST vehicles",
            &json!([{"key": "1", "plate": "a"}, {"key": "01", "plate": "b"}]),
            422,
            "two plates",
        ),
        ("POST vehicles", &json!({"key": "1"}), 422, "expected a sequence"),
        ("GET vehicles", &none, 200, r#""items":[]"#),
        ("DELETE vehicles/5", &none, 409, "`enrolled`"),
        ("POST vehicles/1/commands", &json!({"type": "text", "text": "长".repeat(511)}), 422, "1,020 bytes"),
        ("PUT fences/a", &line, 422, "a ring has 2 corners"),
        ("PUT fences/a", &json!({"type": "FeatureCollection", "features": []}), 422, "no shape"),
        ("DELETE fences/depto", &none, 404, "did you mean `depot`?"),
        ("PATCH fences/depot/vehicles", &json!({"add": ["1"]}), 409, "applies to all vehicles"),
        ("GET nothing", &none, 404, "openapi.json"),
    ] {
        let (found, text) = platform.api.attempt(call, body)?;
        assert!(
            found == status && text.contains(says) && (status == 200 || text.starts_with(r#"{"error":"#)),
            "{call}: {found} {text}"
        );
    }
    let document = platform.api.get("openapi.json")?;
    assert_eq!(document["paths"].as_object().unwrap().len(), 13);
    for reference in
        document.to_string().split(r##""$ref":"#"##).skip(1).filter_map(|rest| rest.split('"').next())
    {
        assert!(document.pointer(reference).is_some(), "{reference}");
    }
    Ok(())
}
