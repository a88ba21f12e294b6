//! The rules that types alone cannot state. `check`, `run` and the operator all go through here.

use crate::{workers::MAX_REPLICAS, *};

#[derive(Default)]
struct Report(Vec<Problem>);

impl Report {
    fn require(&mut self, holds: bool, path: impl Into<String>, message: impl Into<String>) {
        if !holds {
            self.0.push(Problem::new(path, message));
        }
    }

    fn within(&mut self, path: String, value: f64, min: f64, max: f64) {
        let range = if max.is_finite() { format!("from {min} to {max}") } else { format!("at least {min}") };
        self.require(
            (min..=max).contains(&value),
            path,
            format!("{value} is out of range: it must be {range}"),
        );
    }

    fn replicas(&mut self, path: String, replicas: u16) {
        self.within(path, replicas.into(), 0.0, MAX_REPLICAS.into());
    }

    fn count(&mut self, path: &str, count: usize, min: usize, max: usize) {
        self.require((min..=max).contains(&count), path, format!("has {count} items, needs {min} to {max}"));
    }

    fn name<'a>(&mut self, path: &str, name: &'a str, taken: &mut Vec<&'a str>) {
        let path = format!("{path}.name");
        let legal = name.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_' || b == b'-');
        self.require(
            legal && (1..=63).contains(&name.len()) && !name.starts_with('-'),
            &path,
            format!("{name:?} is not a name: use up to 63 letters, digits, `_` and `-`"),
        );
        self.require(
            !taken.iter().any(|other| other.eq_ignore_ascii_case(name)),
            &path,
            format!("the name `{name}` is already taken"),
        );
        taken.push(name);
    }

    fn source(&mut self, path: &str, source: &Source) {
        if let Some(terminals) = &source.terminals {
            self.require(
                source.format == Format::Jt808,
                format!("{path}.terminals"),
                "needs `format: jt808`",
            );
            self.0.extend(terminals.problems(&format!("{path}.terminals")));
            if let Some(gateway) = &terminals.gateway {
                self.replicas(format!("{path}.terminals.gateway.replicas"), gateway.replicas);
            }
        }
        self.0.extend(source.gateway_problems(path));
        if let Some(mqtt) = &source.mqtt {
            self.tls(&format!("{path}.mqtt.tls"), mqtt.tls.as_ref());
            self.secret(&format!("{path}.mqtt.password"), mqtt.password.as_ref());
        }
        self.require(
            source.time.is_some() || source.gateway_connectors() > 0,
            path,
            "needs a time, as in `time: {field: timestamp}`",
        );
        if let Some(position) = &source.position {
            self.require(
                source.key.is_some(),
                path,
                "has a position, so it needs a `key` naming the vehicle",
            );
            self.within(format!("{path}.position.maxSpeed"), position.max_speed, 1.0, f64::INFINITY);
            self.require(
                position.lat != position.lon,
                format!("{path}.position.lon"),
                "is the same as `lat`",
            );
        }
        if let Some(time @ TimeField { zone: Some(zone), .. }) = &source.time
            && time.time_zone().is_err()
        {
            let known: Vec<_> = jiff::tz::db().available().collect();
            let near = nearest(zone, known.iter().map(|name| name.as_str())).unwrap_or("Europe/Berlin");
            self.0.push(
                Problem::new(format!("{path}.time.zone"), format!("unknown time zone {zone:?}"))
                    .help(format!("write a name such as `{near}`, or an offset such as \"+08:00\"")),
            );
        }
        if let Some(kafka) = &source.kafka {
            self.topic(&format!("{path}.kafka.topic"), &kafka.topic);
        }
        if let Some(label) = &source.encoding {
            self.require(
                encoding_rs::Encoding::for_label_no_replacement(label.as_bytes()).is_some(),
                format!("{path}.encoding"),
                format!("unknown encoding {label:?}: write one such as `gbk`, `shift_jis` or `windows-1252`"),
            );
        }
        if let Some(columns) = &source.columns {
            for (setting, field) in source.fields() {
                if !columns.iter().any(|column| column.eq_ignore_ascii_case(field)) {
                    let problem =
                        Problem::new(format!("{path}.{setting}"), format!("`{field}` is not in `columns`"));
                    self.0.push(problem.suggest(field, columns.iter().map(String::as_str)));
                }
            }
        }
    }

    fn stage(&mut self, path: &str, stage: &Stage, sources: &[Source]) {
        let kinds = stage.kinds();
        if kinds.iter().filter(|(_, set)| *set).count() != 1 {
            let names = kinds.map(|(name, _)| name).join("`, `");
            let problem = Problem::new(path, format!("a stage needs exactly one of `{names}`"));
            self.0.push(problem.help("one with no settings is written as in `geofence: {}`"));
            return;
        }
        let input_path = format!("{path}.input");
        let names = sources.iter().map(|source| source.name.as_str());
        match (&stage.input, &stage.query) {
            (Some(_), Some(_)) => {
                self.0.push(Problem::new(input_path, "a query names its inputs in its SQL"))
            }
            (None, Some(query)) => self.0.extend(query.problem(&format!("{path}.query"))),
            // Its input may be any table, which is looked for when the topology is planned.
            (Some(_), None) if stage.reads_rows() => {}
            (None, None) => self.0.push(Problem::new(path, "needs an `input`").suggest("", names)),
            (Some(input), None) => match sources.iter().find(|source| source.name == *input) {
                None => self
                    .0
                    .push(Problem::new(input_path, format!("no source `{input}`")).suggest(input, names)),
                Some(Source { position: Some(position), .. }) => {
                    self.0.extend(stage.vehicle_problems(path, position))
                }
                Some(_) => {
                    self.0.push(Problem::new(input_path, format!("source `{input}` has no `position`")))
                }
            },
        }
        if let Some(threshold) = &stage.threshold {
            self.0.extend(threshold.problem(&format!("{path}.threshold")));
        }
        if let Some(geofence) = &stage.geofence {
            self.within(format!("{path}.geofence.margin"), geofence.margin, 0.0, MAX_MARGIN_M);
        }
        if let Some(route) = &stage.route {
            self.within(format!("{path}.route.margin"), route.margin, 0.0, MAX_MARGIN_M);
        }
        if let Some(Harsh { acceleration, braking }) = stage.harsh {
            self.within(format!("{path}.harsh.acceleration"), acceleration, 0.1, f64::INFINITY);
            self.within(format!("{path}.harsh.braking"), braking, 0.1, f64::INFINITY);
        }
        if let Some(Trips { slow: Some(slow), .. }) = &stage.trips {
            self.within(format!("{path}.trips.slow.below"), slow.below, 0.0, f64::INFINITY);
        }
        if let Some(overspeed) = &stage.overspeed {
            self.within(format!("{path}.overspeed.limit"), overspeed.limit, 0.0, f64::INFINITY);
        }
    }

    fn topic(&mut self, path: &str, name: &str) {
        self.require(
            is_plain_name(name),
            path,
            format!("{name:?} cannot name a topic: use letters, digits, `.`, `_` and `-`"),
        );
    }

    fn output_topic(&mut self, path: &str, kafka: Option<&KafkaTopic>, sources: &[Source]) {
        let Some(kafka) = kafka else { return };
        self.topic(path, &kafka.topic);
        let is_read = sources.iter().any(|source| source.kafka.as_ref() == Some(kafka));
        self.require(!is_read, path, "a source reads this topic, so what is written would come back");
    }

    fn secret(&mut self, path: &str, secret: Option<&SecretRef>) {
        let is_legal = secret.is_none_or(|secret| is_plain_name(&secret.name) && is_plain_name(&secret.key));
        self.require(is_legal, path, "a Secret's name and key have only letters, digits, `.`, `_` and `-`");
    }

    /// A URL may hold a password, so no message repeats it.
    fn url(&mut self, path: &str, url: &str, schemes: &[&str]) {
        let rest =
            url.split_once("://").filter(|(scheme, rest)| schemes.contains(scheme) && !rest.is_empty());
        self.require(rest.is_some(), path, format!("must start with `{}://`", schemes.join("://` or `")));
        // A password may have a `/` in it. Only the path of a web address has a use for `@`.
        let has_login = rest.is_some_and(|(scheme, rest)| match rest.split_once('/') {
            Some((host, _)) if scheme.starts_with("http") => host.contains('@'),
            _ => rest.contains('@'),
        });
        self.require(!has_login, path, "must not hold a user or password: refer to a Secret");
    }

    fn tls(&mut self, path: &str, tls: Option<&Tls>) {
        let Some(Tls { ca, certificate, key }) = tls else { return };
        self.require(
            certificate.is_some() == key.is_some(),
            path,
            "needs both `certificate` and `key`, or neither",
        );
        [ca, certificate, key].into_iter().for_each(|secret| self.secret(path, secret.as_ref()));
    }

    fn connections(&mut self, Connections { kafka, redis, postgres, prefix, .. }: &Connections) {
        if let Some(postgres) = postgres {
            let path = "spec.connections.postgres";
            self.url(&format!("{path}.url"), &postgres.url, &["postgres", "postgresql"]);
            self.require(
                !postgres.url.contains("password="),
                format!("{path}.url"),
                "must not hold a password: refer to a Secret",
            );
            self.require(
                postgres.schema.as_deref().is_none_or(is_plain_name),
                format!("{path}.schema"),
                "can have only letters, digits, `.`, `_` and `-`",
            );
            self.tls(&format!("{path}.tls"), postgres.tls.as_ref());
            self.secret(&format!("{path}.password"), postgres.password.as_ref());
        }
        if let Some(prefix) = prefix {
            self.topic("spec.connections.prefix", prefix);
        }
        if let Some(KafkaConnection { brokers, tls, sasl, session_timeout }) = kafka {
            let path = "spec.connections.kafka";
            self.require(!brokers.is_empty(), format!("{path}.brokers"), "needs at least one broker");
            self.within(format!("{path}.sessionTimeout"), session_timeout.0.as_secs_f64(), 6.0, 300.0);
            self.tls(&format!("{path}.tls"), tls.as_ref());
            if let Some(sasl) = sasl {
                self.secret(&format!("{path}.sasl.password"), Some(&sasl.password));
                let is_safe = sasl.mechanism != SaslMechanism::Plain || tls.is_some();
                self.require(
                    is_safe,
                    format!("{path}.sasl.mechanism"),
                    "PLAIN sends the password as it is, so it needs `tls`",
                );
            }
        }
        if let Some(redis) = redis {
            self.url(
                "spec.connections.redis.url",
                &redis.url,
                &["redis", "rediss", "redis-cluster", "rediss-cluster"],
            );
            self.tls("spec.connections.redis.tls", redis.tls.as_ref());
            self.secret("spec.connections.redis.password", redis.password.as_ref());
        }
    }

    fn sink(&mut self, path: &str, sink: &Sink, sources: &[Source]) {
        let is_one = sink.kinds().iter().filter(|(_, is_set)| *is_set).count() == 1;
        self.require(is_one, path, "a sink needs exactly one of `kafka`, `webhook`, `liveView: {}`, `driver`, `history: {}` and `archive`");
        let retention = sink.history.as_ref().and_then(|history| history.retention);
        self.require(
            retention != Some(Interval::default()),
            format!("{path}.history.retention"),
            "must be longer than 0s",
        );
        if let Some(archive @ Archive { location, endpoint, access_key_id, secret_access_key, .. }) =
            &sink.archive
        {
            let path = format!("{path}.archive");
            let is_a_place = archive.is_on_s3() || !location.is_empty() && !location.contains("://");
            self.require(is_a_place, &path, "needs a `location`: a folder, or `s3://bucket/prefix`");
            endpoint.iter().for_each(|url| self.url(&format!("{path}.endpoint"), url, &["https", "http"]));
            self.require(
                access_key_id.is_some() == secret_access_key.is_some(),
                &path,
                "needs both `accessKeyId` and `secretAccessKey`, or neither",
            );
            [access_key_id, secret_access_key]
                .into_iter()
                .for_each(|secret| self.secret(&path, secret.as_ref()));
        }
        self.output_topic(&format!("{path}.kafka.topic"), sink.kafka.as_ref(), sources);
        if let Some(Webhook { url, url_from, authorization, batch }) = &sink.webhook {
            let path = format!("{path}.webhook");
            self.require(url.is_some() != url_from.is_some(), &path, "needs either `url` or `urlFrom`");
            if let Some(url) = url {
                self.url(&format!("{path}.url"), url, &["https", "http"]);
            }
            [url_from, authorization].into_iter().for_each(|secret| self.secret(&path, secret.as_ref()));
            self.within(format!("{path}.batch"), batch.unwrap_or(1).into(), 1.0, 1000.0);
        }
    }
}

/// Fit for a topic, and for a part of a path.
pub fn is_plain_name(name: &str) -> bool {
    (1..=249).contains(&name.len())
        && !name.bytes().all(|b| b == b'.')
        && name.bytes().all(|b| b.is_ascii_alphanumeric() || b"._-".contains(&b))
}

impl StreamTopologySpec {
    pub fn problems(&self) -> Vec<Problem> {
        let mut report = Report::default();
        report.count("spec.sources", self.sources.len(), 1, 64);
        report.count("spec.stages", self.stages.len(), 1, 256);
        report.count("spec.fences", self.fences.len(), 0, 1024);
        report.count("spec.sinks", self.sinks.len(), 0, 64);
        if !report.0.is_empty() {
            return report.0;
        }
        let most = f64::from(MAX_PARTITIONS);
        report.within("spec.partitions".into(), self.partitions.into(), 1.0, most);
        report.within("spec.parallelism".into(), self.parallelism.into(), 0.0, most);
        report.within("spec.stageParallelism".into(), self.stage_parallelism.unwrap_or(1).into(), 1.0, most);

        // Queries name sources and stages alike as tables, so they share one set of names.
        let mut tables = Vec::new();
        for (index, source) in self.sources.iter().enumerate() {
            let path = format!("spec.sources[{index}]");
            report.name(&path, &source.name, &mut tables);
            report.source(&path, source);
            let is_the_first =
                source.terminals.is_none() || self.terminals().is_some_and(|(first, ..)| first == index);
            report.require(
                is_the_first,
                format!("{path}.terminals"),
                "only one source of a topology can have terminals",
            );
        }
        for (index, stage) in self.stages.iter().enumerate() {
            let path = format!("spec.stages[{index}]");
            report.name(&path, &stage.name, &mut tables);
            report.stage(&path, stage, &self.sources);
        }
        for (index, fences) in self.fences.iter().enumerate() {
            let one = fences.geojson.is_some() != fences.config_map.is_some();
            report.require(one, format!("spec.fences[{index}]"), "needs either `geojson` or `configMap`");
            let is_named = fences.config_map.as_deref().is_none_or(is_plain_name);
            report.require(
                is_named,
                format!("spec.fences[{index}].configMap"),
                "cannot be the name of a ConfigMap",
            );
        }
        if let Some(connections) = &self.connections {
            report.connections(connections);
        }
        report.output_topic("spec.deadLetter.topic", self.dead_letter.as_ref(), &self.sources);
        if let Some(Api { admin_token, read_token, map_style, replicas, .. }) = &self.api {
            report.replicas("spec.api.replicas".into(), *replicas);
            [admin_token, read_token]
                .into_iter()
                .for_each(|secret| report.secret("spec.api", secret.as_ref()));
            map_style.iter().for_each(|url| report.url("spec.api.mapStyle", url, &["https", "http"]));
        }
        let (sources, stages) = tables.split_at(self.sources.len());
        let mut sinks = Vec::new();
        for (index, sink) in self.sinks.iter().enumerate() {
            let path = format!("spec.sinks[{index}]");
            report.name(&path, &sink.name, &mut sinks);
            report.sink(&path, sink, &self.sources);
            report.0.extend(
                sink.driver.iter().flat_map(|driver| driver.problems(&format!("{path}.driver"), sink, self)),
            );
            let (known, noun, first) = match sink {
                Sink { history: Some(_), .. } => (&tables[..], "source or stage", self.history()),
                Sink { archive: Some(_), .. } => (sources, "source", self.archive().map(|(first, _)| first)),
                _ => (stages, "stage", Some(sink)),
            };
            report.require(first == Some(sink), &path, "a topology can have only one sink of this kind");
            for (index, input) in sink.inputs.iter().enumerate() {
                if !known
                    .contains(&input.strip_suffix(LATE).filter(|name| stages.contains(name)).unwrap_or(input))
                {
                    let problem =
                        Problem::new(format!("{path}.inputs[{index}]"), format!("no {noun} `{input}`"));
                    report.0.push(problem.suggest(input, known.iter().copied()));
                }
            }
        }
        report.0
    }
}

impl SdoPolicySpec {
    pub fn problems(&self) -> Vec<Problem> {
        let mut report = Report::default();
        report.require(self.max_objects != Some(0), "spec.maxObjects", "must be at least 1");
        report.require(
            self.retention != Some(Interval::default()),
            "spec.retention",
            "must be longer than 0s",
        );
        if let Some(tune) = &self.autotune {
            report.within(
                "spec.autotune.targetHitRate".into(),
                tune.target_hit_rate.unwrap_or(1.0),
                0.0,
                1.0,
            );
            report.require(
                tune.target_hit_rate.is_none() || tune.target_delay.is_none(),
                "spec.autotune.targetDelay",
                "set `targetHitRate` or `targetDelay`, not both",
            );
            report.require(
                tune.min_expiry <= tune.max_expiry,
                "spec.autotune.minExpiry",
                format!("{} is longer than `maxExpiry`, which is {}", tune.min_expiry, tune.max_expiry),
            );
        }
        report.0
    }
}
