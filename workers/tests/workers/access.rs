use anyhow::Result;
use ebbway_e2e::api::Api;
use serde_json::json;

use crate::{harness::*, platform::*};

fn status(api: &Api, call: &str, headers: &[(&str, &str)]) -> Result<u16> {
    let answer = headers
        .iter()
        .fold(api.request(call)?, |request, &(name, value)| request.header(name, value))
        .send()?;
    assert!(!answer.headers().contains_key("access-control-allow-origin"));
    assert!(answer.headers()["content-security-policy"].to_str()?.contains("frame-ancestors 'none'"));
    Ok(answer.status().as_u16())
}

#[test]
fn with_tokens_nothing_is_served_without_one_and_a_reader_changes_nothing() -> Result<()> {
    let platform = Platform::start(Setting::Run, |_| {})?;
    let with = |token| Api::new(&platform.api.url, token);
    let document = platform.api.get("openapi.json")?;
    let calls = document["paths"].as_object().unwrap().iter().flat_map(|(path, methods)| {
        methods.as_object().unwrap().keys().map(move |method| format!("{} {path}", method.to_uppercase()))
    });
    for call in calls.chain(["GET /".into(), "GET /index.html".into(), "GET openapi.json".into()]) {
        assert_eq!(
            [status(&with(None)?, &call, &[])?, status(&with(Some(&ADMIN[1..]))?, &call, &[])?],
            [401; 2],
            "{call}"
        );
        assert_eq!(status(&with(Some(READER))?, &call, &[])? == 403, !call.starts_with("GET"), "{call}");
    }
    assert_eq!(with(Some(READER))?.get("config")?["role"], "read");
    assert_eq!(with(None)?.request("GET /")?.basic_auth("anyone", Some(ADMIN)).send()?.status(), 200);
    assert_eq!(status(&platform.api, "DELETE fences/depot", &[("origin", "http://other.example")])?, 403);
    Ok(())
}

#[test]
fn with_no_token_only_this_machine_and_our_own_pages_are_served() -> Result<()> {
    let platform = Platform::start(Setting::Run, |site| site.spec["api"] = json!({}))?;
    let api = Api::new(&platform.api.url, None)?;
    for call in ["GET vehicles", "GET stream", "DELETE vehicles/1"] {
        for headers in [
            [("host", "rebound.example")],
            [("host", "localhost.example:8080")],
            [("origin", "http://127.0.0.1:1")],
            [("origin", "null")],
            [("sec-fetch-site", "same-site")],
            [("sec-fetch-site", "cross-site")],
        ] {
            assert_eq!(status(&api, call, &headers)?, 403, "{call} {headers:?}");
        }
        assert!(status(&api, call, &[("host", "localhost:1"), ("origin", "http://localhost:1")])? < 300);
    }
    assert_eq!(status(&api, "GET /", &[("sec-fetch-site", "cross-site")])?, 200);

    let mut site = Site::of_terminals(json!({}))?;
    assert!(
        site.spawn("run site.yaml --terminals 127.0.0.1:0 --api 0.0.0.0:0", &[])?
            .refusal()?
            .contains("only with a token")
    );
    site.spec["api"] = json!({"readToken": site.secret("read", "tiny")?});
    let refusal = site.spawn("run site.yaml --terminals 127.0.0.1:0 --secrets secrets", &[])?.refusal()?;
    assert!(refusal.contains("under 16 characters") && !refusal.contains("tiny"));
    Ok(())
}
