//! Plans a query.

use std::{sync::Arc, time::Duration};

use ebbway_crds::{Problem, Query, Window};
use ebbway_engine::flow::{Flow, Link, Scope};
use ebbway_records::Timestamp;
use ebbway_sql::{Column, Expr, Help, Select, Statement};

use super::{
    FOR_EVER, Lookup, Planner,
    keyed::{Together, key_columns},
    stream::{Keying, Kind, Spread, Stream, Timing, event_column},
};
use crate::{
    forward::Forward,
    query::{
        Cadence, Filter, Finish, Gather, Grid, Intake, Partials, Results, Role, RowWindow, TimeWindow,
        Windowed,
    },
};

/// The most windows that a row may be in, for a query that goes through its rows in each.
const MAX_REREADS: u32 = 3600;

/// A query on its way into the plan.
struct Job<'a> {
    name: &'a str,
    path: &'a str,
    /// All that its state depends on.
    definition: String,
    inputs: Vec<Stream>,
    timing: Timing,
}

fn sql_problem(error: ebbway_sql::Error, sql: &str, path: &str) -> Problem {
    let problem = Problem::new(format!("{path}.sql"), error.message).within(sql, error.span);
    match error.help {
        Help::None => problem,
        Help::Advice(advice) => problem.help(advice),
        Help::Choices(name, known) => problem.suggest(&name, known.iter().map(String::as_str)),
    }
}

impl Planner<'_> {
    pub(super) fn query(&mut self, name: &str, spec: &Query, path: &str) -> Result<Stream, Problem> {
        let mistake = |error| sql_problem(error, &spec.sql, path);
        let (statement, mut inputs) = (Statement::parse(&spec.sql).map_err(mistake)?, Vec::new());
        for (table, span) in statement.tables() {
            inputs.push(self.table(table).map_err(|lookup| match lookup {
                Lookup::Failed(problem) => problem,
                other => other.problem(&format!("{path}.sql"), table).within(&spec.sql, span),
            })?);
        }
        let select =
            statement.bind(inputs.iter().map(|input| input.table.clone()).collect()).map_err(mistake)?;
        let columns: Vec<_> =
            select.inputs.iter().map(|input| input.columns.join(",").to_lowercase()).collect();
        let window = spec.window.clone().map(|window| Window { wait: None, ..window });
        let definition = serde_json::json!([statement.canonical, columns, window, spec.repeat]).to_string();
        let timing = inputs.iter().fold(Timing::default(), |all, input| all.max(input.timing));
        let (mut table, sources) =
            (select.result.clone(), inputs.iter().fold(0, |all, input| all | input.sources));
        let (kind, mut job) =
            (Kind::Results(table.columns.len()), Job { name, path, definition, inputs, timing });
        for name in ["time", "start", "key"] {
            let hidden = Column { is_hidden: true, ..event_column(name) };
            table.columns.extend(table.find(name).is_none().then_some(hidden));
        }
        let (segment, keying) = match &spec.window {
            Some(window @ Window { size: Some(_), .. }) => {
                self.time_windows(&mut job, select, window, spec.repeat)?
            }
            Some(window) => self.row_window(&mut job, select, window, spec.repeat)?,
            None => self.filter(&mut job, select, spec.repeat)?,
        };
        let keeps_keys = |input: &Stream| {
            input.segment == segment || job.inputs.len() > 1 || keying.object == input.keying.subject
        };
        let has_vehicle_keys = job.inputs.iter().any(|input| input.has_vehicle_keys && keeps_keys(input));
        Ok(Stream {
            name: name.into(),
            table,
            kind,
            segment,
            keying,
            timing: job.timing,
            sources,
            has_vehicle_keys,
        })
    }

    fn filter(
        &mut self,
        job: &mut Job,
        select: Select,
        repeat: Option<u32>,
    ) -> Result<(usize, Keying), Problem> {
        let needs = [
            (select.inputs.len() > 1, "a join"),
            (select.grouping.is_some(), "an aggregate"),
            (select.finish.is_needed(), "DISTINCT, ORDER BY or LIMIT"),
        ];
        if let Some((_, what)) = needs.iter().find(|(has, _)| *has) {
            let problem =
                Problem::new(format!("{}.sql", job.path), format!("a query with {what} needs a `window`"));
            return Err(problem.help("add one, as in `window: {size: 1m}` or `window: {rows: 100}`"));
        }
        if repeat.is_some() {
            return self.row_window(job, select, &Window { rows: Some(1), ..Window::default() }, repeat);
        }
        let (input, columns) = (&job.inputs[0], select.inputs[0].columns.clone());
        let (keying, results) = (carried(&input.keying, &select), results(&select, input.keying.spread));
        let node = self.flow(input.segment).add(job.name, "", Scope::Key, Filter { select, results });
        self.read(job.name, input, (node, 0), &columns);
        Ok((input.segment, keying))
    }

    fn row_window(
        &mut self,
        job: &mut Job,
        select: Select,
        window: &Window,
        repeat: Option<u32>,
    ) -> Result<(usize, Keying), Problem> {
        let (rows, every) = (window.rows.unwrap_or(1), window.every_rows.unwrap_or(1));
        let cadence = window.slide.map_or(Cadence::EveryRows(every), |slide| Cadence::Timer(slide.0));
        if !RowWindow::is_incremental(&select) && window.slide.is_none() {
            require_few_rereads(rows / every, "everyRows", job.path)?;
        }
        let together = if window.per_key == Some(true) { Together::Subject(None) } else { Together::All };
        let is_keyless =
            |input: &&Stream| key_columns(&input.keying, together).is_some_and(|key| key.is_empty());
        if let Some(input) = job.inputs.iter().find(is_keyless).filter(|_| together != Together::All) {
            return Err(Problem::new(
                format!("{}.window.perKey", job.path),
                format!("`{}` has no key", input.name),
            ));
        }
        let period = window.slide.unwrap_or_default().0;
        (job.timing.disorder, job.timing.trailing) =
            (job.timing.disorder + period, job.timing.trailing + period);

        let columns: Vec<_> = select.inputs.iter().map(|input| input.columns.clone()).collect();
        let inputs: Vec<_> = job.inputs.iter().zip(&columns).collect();
        let (subject, names) = (subject(&job.inputs[0].keying, &select), Names::of(&select));
        let stage = RowWindow { results: Results::new(&select, Role::Whole), select, rows, cadence, repeat };
        let placed = self.place(job.name, &inputs, together, |flow| {
            flow.add(job.name, &job.definition, Scope::Key, stage)
        });
        let object = names.of_columns(placed.keying.object.as_deref());
        // The groups of a window for each key are told apart only with that key.
        let subject = match (together, subject, &object) {
            (Together::All, subject, _) => subject,
            (_, Some(subject), Some(object)) if object.iter().all(|column| subject.contains(column)) => {
                Some(subject)
            }
            _ => object.clone(),
        };
        Ok((placed.segment, Keying { spread: placed.keying.spread, object, subject }))
    }

    fn time_windows(
        &mut self,
        job: &mut Job,
        select: Select,
        window: &Window,
        repeat: Option<u32>,
    ) -> Result<(usize, Keying), Problem> {
        let micros = |interval: Duration| (Timestamp(0) + interval).0;
        let size = window.size.unwrap_or_default().0;
        let grid = Grid { size: micros(size), slide: micros(window.slide.map_or(size, |slide| slide.0)) };
        let wait = job.timing.delay + window.wait.map_or(job.timing.disorder, |wait| wait.0);
        let trailing = job.timing.trailing
            + size
            + if wait < FOR_EVER { wait - job.timing.delay } else { Duration::ZERO };
        job.timing = Timing { delay: wait, disorder: Duration::ZERO, trailing };

        let query = Arc::new(Windowed { select, grid, wait_us: micros(wait), repeat });
        let step = if RowWindow::is_incremental(&query.select) {
            self.aggregates(job, &query)
        } else {
            require_few_rereads((grid.size / grid.slide) as u32, "slide", job.path)?;
            self.gathered(job, &query)
        };
        let subject = subject(&job.inputs[0].keying, &query.select);
        if !query.select.finish.is_needed() || step.keying.spread == Spread::Whole {
            return Ok((step.segment, Keying { subject, ..step.keying }));
        }
        let (segment, results) = (self.segment_for_all(job.name), Results::new(&query.select, Role::Whole));
        let node = self.flow(segment).add(job.name, &job.definition, Scope::Key, Finish { query, results });
        self.route((step.segment, step.node), segment, Link { node, side: 0, late_columns: None }, &[]);
        Ok((segment, Keying { subject, ..Keying::by(Vec::new()) }))
    }

    fn aggregates(&mut self, job: &Job, query: &Arc<Windowed>) -> Step {
        let (input, select) = (&job.inputs[0], &query.select);
        let (columns, keys) =
            (&select.inputs[0].columns, select.grouping.as_ref().map_or(&[][..], |grouping| &grouping.keys));
        let is_a_key =
            |name: &String| keys.iter().filter_map(Expr::as_column).any(|column| columns[column] == *name);
        let has_its_groups = query.repeat.is_none()
            && input.keying.object.as_ref().is_some_and(|object| object.iter().all(is_a_key));
        if !has_its_groups && input.keying.spread != Spread::Whole {
            let sender = self.flow(input.segment).add(
                job.name,
                &job.definition,
                Scope::Partition,
                Partials(query.clone()),
            );
            self.read(job.name, input, (sender, 0), columns);
            return self.merged(job, query, (input.segment, sender), query.grid);
        }
        let object_columns = input.keying.object.as_ref().map_or(0, Vec::len);
        let intake = Intake::Rows {
            follows_key: self.follows_key(input, query),
            has_one_group: keys.len() == object_columns,
        };
        let stage =
            TimeWindow { query: query.clone(), intake, results: results(select, input.keying.spread) };
        self.stay(job, input, select, |flow| flow.add(job.name, &job.definition, Scope::Key, stage))
    }

    /// Adds the step that merges the partial results of a sender, whose panes are on `grid`.
    fn merged(&mut self, job: &Job, query: &Arc<Windowed>, sender: (usize, usize), grid: Grid) -> Step {
        let (select, is_whole) = (&query.select, query.counts_every_window());
        let segment =
            if is_whole { self.segment_for_all(job.name) } else { self.segment_by_key(job.name, "groups") };
        let keying = match is_whole {
            true => Keying::by(Vec::new()),
            false => Keying { spread: Spread::ByKey, object: group_columns(select), subject: None },
        };
        let stage = TimeWindow {
            query: query.clone(),
            intake: Intake::Partials(grid),
            results: results(select, keying.spread),
        };
        let node = self.flow(segment).add(job.name, &job.definition, Scope::Key, stage);
        self.route(sender, segment, Link { node, side: 0, late_columns: None }, &[]);
        Step { segment, node, keying }
    }

    fn gathered(&mut self, job: &Job, query: &Arc<Windowed>) -> Step {
        let (input, select) = (&job.inputs[0], &query.select);
        if select.inputs.len() == 1 && (query.repeat.is_none() || input.keying.spread == Spread::Whole) {
            let stage = Gather {
                query: query.clone(),
                follows_key: self.follows_key(input, query),
                is_forwarded: false,
                results: results(select, input.keying.spread),
            };
            return self
                .stay(job, input, select, |flow| flow.add(job.name, &job.definition, Scope::Key, stage));
        }
        let is_whole = query.joins_in_one_place();
        let segment =
            if is_whole { self.segment_for_all(job.name) } else { self.segment_by_key(job.name, "join") };
        let results = Results::new(select, if is_whole { Role::Whole } else { Role::Bucket });
        let node = self.flow(segment).add(
            job.name,
            &job.definition,
            Scope::Key,
            Gather { query: query.clone(), follows_key: false, is_forwarded: true, results },
        );
        for ((input, read), side) in job.inputs.iter().zip(&select.inputs).zip(0..) {
            self.read_from_afar(
                job.name,
                input,
                Forward::ToJoin { query: query.clone(), side },
                (segment, (node, side)),
                &read.columns,
            );
        }
        match (is_whole, &select.grouping) {
            (true, _) => Step { segment, node, keying: Keying::by(Vec::new()) },
            (false, None) => Step { segment, node, keying: Keying::default() },
            // Each window comes whole, as one pane.
            (false, Some(_)) => {
                self.merged(job, query, (segment, node), Grid { size: query.grid.slide, ..query.grid })
            }
        }
    }

    fn stay(
        &mut self,
        job: &Job,
        input: &Stream,
        select: &Select,
        add: impl FnOnce(&mut Flow) -> usize,
    ) -> Step {
        let node = add(self.flow(input.segment));
        self.read(job.name, input, (node, 0), &select.inputs[0].columns);
        Step { segment: input.segment, node, keying: carried(&input.keying, select) }
    }

    /// Only a source's keys are kept for ever, and so can remember which of their windows have closed.
    fn follows_key(&self, input: &Stream, query: &Windowed) -> bool {
        input.segment < self.topology.sources.len()
            && input.keying.spread == Spread::ByKey
            && !query.select.finish.is_needed()
    }
}

/// The last node so far of a query over time windows.
struct Step {
    segment: usize,
    node: usize,
    keying: Keying,
}

fn results(select: &Select, spread: Spread) -> Results {
    let role = match spread {
        Spread::Whole => Role::Whole,
        Spread::ByKey => Role::Part,
        Spread::Anyhow => Role::Bucket,
    };
    Results::new(select, role)
}

fn require_few_rereads(rereads: u32, setting: &str, path: &str) -> Result<(), Problem> {
    if rereads <= MAX_REREADS {
        return Ok(());
    }
    let message = format!(
        "a join, or a query without aggregates, would go through each row {rereads} times, and the limit is {MAX_REREADS}"
    );
    Err(Problem::new(format!("{path}.window"), message)
        .help(format!("take a longer `{setting}`, or aggregate in a stage before")))
}

/// The name in the result of each column of the first input that is there as it is.
struct Names(Vec<(String, String)>);

impl Names {
    fn of(select: &Select) -> Self {
        let named = select.origins.iter().zip(&select.result.columns);
        Self(
            named
                .filter_map(|(origin, column)| {
                    Some((select.inputs[0].columns[origin.as_column()?].clone(), column.name.clone()))
                })
                .collect(),
        )
    }

    fn of_columns(&self, columns: Option<&[String]>) -> Option<Vec<String>> {
        columns?
            .iter()
            .map(|column| Some(self.0.iter().find(|(before, _)| before == column)?.1.clone()))
            .collect()
    }
}

/// The names in the result of the keys of GROUP BY, if they are all there.
fn group_columns(select: &Select) -> Option<Vec<String>> {
    let name = |key| {
        Some(
            select
                .origins
                .iter()
                .zip(&select.result.columns)
                .find(|(origin, _)| *origin == key)?
                .1
                .name
                .clone(),
        )
    };
    select.grouping.as_ref()?.keys.iter().map(name).collect()
}

/// The columns that say what a row of the result is about.
fn subject(input: &Keying, select: &Select) -> Option<Vec<String>> {
    if select.grouping.is_some() {
        group_columns(select)
    } else {
        Names::of(select).of_columns(input.subject.as_deref())
    }
}

/// For a result that stays with the objects of its input.
fn carried(input: &Keying, select: &Select) -> Keying {
    Keying {
        spread: input.spread,
        object: Names::of(select).of_columns(input.object.as_deref()),
        subject: subject(input, select),
    }
}
