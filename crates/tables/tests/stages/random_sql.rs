//! Made-up queries and rows.

use rand::{RngExt, SeedableRng, seq::IndexedRandom};
use rand_pcg::Pcg64Mcg;
use rusqlite::types::Value as Cell;

use crate::{harness::START_S, oracle::Row};

/// `n` has integers, `x` reals, `s` text, and `mix` all of those. Each may be NULL.
pub const TABLES: [(&str, &str); 3] =
    [("a", "time,id,n,x,s,mix"), ("b", "time,id,n,x,s,mix"), ("c", "time,n,x,s,mix")];
const WORDS: [&str; 10] = ["pump", "Pump", "fan", "12abc", "a_b", "a%b", "Ünï", "x y", "-", "3 4"];

pub struct Dice {
    rng: Pcg64Mcg,
    /// What goes before each column's name, for each table of the query, and whether that has an `id`.
    scope: Vec<(String, bool)>,
}

impl Dice {
    pub fn new(seed: u64) -> Self {
        Self { rng: Pcg64Mcg::seed_from_u64(seed), scope: vec![(String::new(), true)] }
    }

    pub fn below(&mut self, bound: usize) -> usize {
        self.rng.random_range(0..bound)
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        *choices.choose(&mut self.rng).unwrap()
    }

    pub fn rows(&mut self, count: usize, tables: usize) -> Vec<Row> {
        let mut second = 0.0;
        let row = |_| {
            second += if self.below(40) == 0 { 37.0 } else { self.pick(&[0.0, 0.0, 0.25, 0.5, 1.0, 2.0]) };
            let (table, time) = (self.below(tables), START_S as f64 + second);
            let mut cells =
                vec![if time.fract() == 0.0 { Cell::Integer(time as i64) } else { Cell::Real(time) }];
            cells.extend(
                (table < 2).then(|| Cell::Text(self.pick(&["1", "2", "12", "m-1", "m-2", "2.5"]).into())),
            );
            let mix = self.below(3);
            cells.extend([0, 1, 2, mix].map(|kind| match kind {
                _ if self.below(7) == 0 => Cell::Null,
                0 => Cell::Integer(self.below(16) as i64 - 3),
                1 => Cell::Real((self.below(400) as f64 - 100.0) / 8.0),
                _ => Cell::Text(self.pick(&WORDS).into()),
            }));
            Row { table, second, cells }
        };
        (0..count).map(row).collect()
    }

    fn column(&mut self, names: &[&str]) -> String {
        let table = self.below(self.scope.len());
        let ((prefix, has_id), name) = (self.scope[table].clone(), self.pick(names));
        format!("{prefix}{}", if name == "id" && !has_id { "s" } else { name })
    }

    fn leaf(&mut self) -> String {
        match self.below(10) {
            0..6 => self.column(&["id", "n", "x", "s", "mix", "N"]),
            6 => self.pick(&["0", "1", "2", "3", "12", "-2", "0x0c"]).into(),
            7 => self.pick(&["0.5", "2.5", "1e1", "NULL", "(TRUE + 0)"]).into(),
            _ => format!(
                "'{}'",
                self.pick(&["12", "2.5", " 7 ", "", "pump", "1e1x", "p%", "_u%P", "%b", "a!_b", ".5"])
            ),
        }
    }

    /// Operators are written without brackets, so their precedence is tried too. Its reals are short ones.
    pub fn expr(&mut self, depth: usize) -> String {
        const BINARY: [&str; 22] = [
            "+",
            "-",
            "*",
            "%",
            "||",
            "=",
            "==",
            "<>",
            "!=",
            "<",
            "<=",
            ">",
            ">=",
            "AND",
            "OR",
            "IS",
            "IS NOT",
            "&",
            "|",
            "LIKE",
            "NOT LIKE",
            "IS DISTINCT FROM",
        ];
        const FORMS: [&str; 45] = [
            "(#)",
            "(NOT #)",
            "- #",
            "+#",
            "(~#)",
            "(# IS NULL)",
            "(# IS NOT NULL)",
            "((#) IS TRUE)",
            "((#) IS NOT FALSE)",
            "(#) / 2",
            "(#) / 4.0",
            "(#) / 0",
            "((#) BETWEEN (#) AND (#))",
            "((#) NOT BETWEEN 1 AND 5)",
            "(# IN (1, '12', 2.5, 'pump'))",
            "((#) NOT IN (#, #, 3))",
            "((#) IN ())",
            "((#) LIKE (#) ESCAPE '!')",
            "CASE WHEN # THEN # ELSE # END",
            "CASE # WHEN # THEN # WHEN 1 THEN 2 END",
            "CAST(# AS INTEGER)",
            "CAST(# AS REAL)",
            "CAST(# AS TEXT)",
            "abs(#)",
            "round(#)",
            "round(#, 1)",
            "floor(#)",
            "ceil(#)",
            "sign(#)",
            "coalesce(#, #, 1)",
            "nullif(#, #)",
            "iif(#, #, #)",
            "length(#)",
            "upper(#)",
            "trim(#, 'p1')",
            "ltrim(#)",
            "substr(#, n, 2)",
            "substr(#, -3)",
            "substr(#, 3, n)",
            "replace(#, #, #)",
            "instr(#, #)",
            "max(#, #)",
            "min(#, #, 4)",
            "typeof(#)",
            "((#) << 2 >> 1)",
        ];
        let form = match self.below(5) {
            _ if depth == 0 => return self.leaf(),
            0 => return self.leaf(),
            1 | 2 => format!("# {} #", self.pick(&BINARY)),
            _ => self.pick(&FORMS).into(),
        };
        let n = self.column(&["n"]);
        let form = form.replace(", n", &format!(", {n}"));
        form.split('#')
            .enumerate()
            .map(|(index, part)| if index == 0 { part.into() } else { self.expr(depth - 1) + part })
            .collect()
    }

    pub fn maths(&mut self) -> String {
        let forms = [
            "sqrt(#)",
            "ln(#)",
            "log(#)",
            "log2(#)",
            "log(2, #)",
            "exp(#)",
            "pow(#, 2)",
            "mod(#, 3)",
            "sin(#)",
            "acos(#)",
            "atan2(#, 2)",
            "degrees(#)",
            "round(# / 3.0, 2)",
            "7 / (#)",
        ];
        let column = self.column(&["n", "x", "id"]);
        self.pick(&forms).replace('#', &column)
    }

    fn aggregate(&mut self) -> String {
        let (number, any) = (self.column(&["n", "x"]), self.expr(1));
        match self.below(12) {
            0 => "count(*)".into(),
            1 => format!("count(DISTINCT {any})"),
            2 => format!("stddev({number})"),
            3 => format!("sum({number}) FILTER (WHERE {any})"),
            4 => format!("max({number}) - min({number})"),
            // The order of a join's rows in SQLite is not that of their times.
            5 | 6 if self.scope.len() == 1 => format!("{}({any})", self.pick(&["first", "last"])),
            _ => format!("{}({any})", self.pick(&["count", "sum", "total", "avg", "min", "max"])),
        }
    }

    fn from(&mut self, tables: usize, only_keyed: bool) -> String {
        let (mut from, kinds) = (String::new(), if only_keyed { 2 } else { 3 });
        self.scope.clear();
        for place in 0..tables {
            let (table, label) = (self.below(kinds), format!("t{place}"));
            let before = (place > 0).then(|| (self.pick(&["id", "n", "n", "s", "time"]), self.below(place)));
            self.scope.push((if tables > 1 { format!("{label}.") } else { String::new() }, table < 2));
            let Some((name, other)) = before else {
                from = format!("{} {label}", TABLES[table].0);
                continue;
            };
            let name = if name == "id" && !(table < 2 && self.scope[other].1) { "n" } else { name };
            let more = if self.below(2) == 0 { format!(" AND ({})", self.expr(1)) } else { String::new() };
            from += &format!(
                " {} {} AS {label} ON t{other}.{name} = {label}.{name}{more}",
                self.pick(&["JOIN", "LEFT JOIN"]),
                TABLES[table].0
            );
        }
        from
    }

    /// Also says whether its rows are in a total order.
    pub fn select(&mut self, tables: usize, only_keyed: bool) -> (String, bool) {
        let from = self.from(tables, only_keyed);
        let filter = if self.below(2) == 0 { format!(" WHERE {}", self.expr(2)) } else { String::new() };
        let (mut outputs, mut grouping) = (Vec::new(), String::new());
        if self.below(4) == 0 {
            outputs.extend([self.column(&["id", "n"]), self.column(&["s", "x"])]);
        } else {
            let keys = Vec::from_iter((0..self.below(3)).map(|_| {
                self.pick(&["#", "#", "(# > 2)"]).replace('#', &self.column(&["id", "id", "n", "s"]))
            }));
            grouping = if keys.is_empty() { grouping } else { format!(" GROUP BY {}", keys.join(", ")) };
            outputs.extend(keys.into_iter().filter(|_| self.below(5) > 0).collect::<Vec<_>>());
            outputs.extend((0..=self.below(3)).map(|_| self.aggregate()).collect::<Vec<_>>());
            grouping += self.pick(&["", "", " HAVING count(*) > 1"]);
        }
        // Reals that differ in their last digits would tie or sort differently.
        let is_exact =
            !outputs.iter().any(|output| output.starts_with("stddev") || output.starts_with("avg"));
        let (is_ordered, is_distinct) = (is_exact && self.below(3) == 0, is_exact && self.below(6) == 0);
        let terms = Vec::from_iter(
            (1..=outputs.len())
                .rev()
                .map(|number| format!("{number}{}", self.pick(&["", " DESC", " ASC NULLS LAST"]))),
        );
        let order =
            format!(" ORDER BY {}{}", terms.join(", "), self.pick(&["", " LIMIT 2", " LIMIT 3 OFFSET 1"]));
        let outputs =
            Vec::from_iter(outputs.iter().zip(0..).map(|(output, number)| format!("{output} AS v{number}")));
        let (distinct, order) =
            (if is_distinct { "DISTINCT " } else { "" }, if is_ordered { &order } else { "" });
        (format!("SELECT {distinct}{} FROM {from}{filter}{grouping}{order}", outputs.join(", ")), is_ordered)
    }
}
