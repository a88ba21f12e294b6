//! A client of the API that shares no code with it.

use std::{
    io::{BufRead, BufReader},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use reqwest::blocking::{Client, RequestBuilder};
use serde_json::Value;

use crate::server::eventually;

#[derive(Clone)]
pub struct Api {
    /// The console's, which ends with a slash.
    pub url: String,
    pub token: Option<String>,
    client: Client,
}

impl Api {
    pub fn new(url: &str, token: Option<&str>) -> Result<Self> {
        let client = Client::builder().no_proxy().timeout(Duration::from_secs(120)).build()?;
        Ok(Self { url: url.into(), token: token.map(Into::into), client })
    }

    /// `call` is as in `GET vehicles`. A path that starts with a slash is not under the API's.
    pub fn request(&self, call: &str) -> Result<RequestBuilder> {
        let (method, path) = call.split_once(' ').context("a call needs its method")?;
        let path = path.strip_prefix('/').map_or_else(|| format!("api/v1/{path}"), String::from);
        let request = self.client.request(method.parse()?, format!("{}{path}", self.url));
        Ok(self.token.iter().fold(request, |request, token| request.bearer_auth(token)))
    }

    /// The status and the text of the answer.
    pub fn attempt(&self, call: &str, body: &Value) -> Result<(u16, String)> {
        let mut request = self.request(call)?;
        if !body.is_null() {
            request = request.header("content-type", "application/json").body(body.to_string());
        }
        let answer = request.send()?;
        Ok((answer.status().as_u16(), answer.text()?))
    }

    pub fn call(&self, call: &str, body: Value) -> Result<Value> {
        let (status, text) = self.attempt(call, &body)?;
        ensure!(status < 300, "{call}: {status} {text}");
        Ok(serde_json::from_str(&text).unwrap_or(text.into()))
    }

    pub fn get(&self, path: &str) -> Result<Value> {
        self.call(&format!("GET {path}"), Value::Null)
    }

    /// Asks until the answer is as wanted.
    pub fn await_answer(&self, path: &str, holds: impl Fn(&Value) -> bool) -> Result<Value> {
        let mut last = String::new();
        let waited = eventually(path, || {
            Ok(self.get(path).inspect(|answer| last = answer.to_string()).ok().filter(&holds))
        });
        waited.with_context(|| last)
    }

    /// The items of all pages. `path` has a query.
    pub fn all(&self, path: &str) -> Result<Vec<Value>> {
        let (mut items, mut cursor) = (Vec::new(), String::new());
        loop {
            let mut page = self.get(&format!("{path}{cursor}"))?;
            items.append(page["items"].as_array_mut().context("it is no page")?);
            let Some(next) = page["next"].as_str() else { return Ok(items) };
            cursor = format!("&cursor={next}");
        }
    }

    /// Each item of each event of the stream, after the event's name.
    pub fn stream(&self, query: &str) -> Result<impl Iterator<Item = (String, Value)> + use<>> {
        let answer = self.request(&format!("GET stream?{query}"))?.send()?.error_for_status()?;
        let mut name = String::new();
        Ok(BufReader::new(answer).lines().map_while(Result::ok).flat_map(move |line| {
            name = line.strip_prefix("event: ").unwrap_or(&name).into();
            let items = line
                .strip_prefix("data: ")
                .map(|data| serde_json::from_str(data).unwrap_or_else(|_| vec![Value::Null]));
            Vec::from_iter(items.into_iter().flatten().map(|item| (name.clone(), item)))
        }))
    }
}
