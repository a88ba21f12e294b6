//! What the manual and the examples tell users to type.

use std::fs;

use anyhow::Result;

use crate::repository;

/// The README and the pages that are written by hand.
pub fn pages() -> Result<Vec<String>> {
    files("docs", ".md").map(|pages| [vec!["README.md".into()], pages].concat())
}

pub fn examples() -> Result<Vec<String>> {
    files("examples", ".yaml")
}

fn files(folder: &str, ending: &str) -> Result<Vec<String>> {
    let names = fs::read_dir(repository(folder))?
        .map(|entry| Ok(format!("{folder}/{}", entry?.file_name().display())));
    let mut names = names.collect::<Result<Vec<_>>>()?;
    names.retain(|name| name.ends_with(ending));
    Ok(names)
}

/// A page's fenced blocks in one language.
pub fn blocks(page: &str, language: &str) -> Result<Vec<String>> {
    let (text, opening) = (fs::read_to_string(repository(page))?, format!("{language}\n"));
    Ok(text
        .split("```")
        .skip(1)
        .step_by(2)
        .filter_map(|block| Some(block.strip_prefix(&opening)?.into()))
        .collect())
}

/// The commands in a page's blocks, or in the comment at the top of an example.
pub fn commands(file: &str) -> Result<Vec<String>> {
    let (text, typed) = (fs::read_to_string(repository(file))?, blocks(file, "sh")?.concat());
    let marked = text.lines().filter_map(|line| line.strip_prefix("#   ").or(line.strip_prefix("$ ")));
    Ok(typed.lines().filter(|line| !line.is_empty()).chain(marked).map(String::from).collect())
}
