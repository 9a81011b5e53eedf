//! Watching the compiler work: how long each stage takes, and the IR that it leaves.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// A stage that has just ended.
pub struct Stage<'a> {
    pub name: &'static str,
    pub time: Duration,
    /// `None` if the stage makes no graph.
    pub ir: Option<&'a dyn fmt::Display>,
}

/// Where stages are reported. By default, nowhere.
#[derive(Clone, Default)]
pub struct Trace {
    stages: Option<Arc<Watcher>>,
    progress: Option<Arc<Listener>>,
}

type Watcher = dyn Fn(Stage<'_>) + Send + Sync;
type Listener = dyn Fn(&str) + Send + Sync;

impl Trace {
    pub fn new(watch: impl Fn(Stage<'_>) + Send + Sync + 'static) -> Self {
        Self { stages: Some(Arc::new(watch)), progress: None }
    }

    #[must_use]
    pub fn with_progress(self, listen: impl Fn(&str) + Send + Sync + 'static) -> Self {
        Self { progress: Some(Arc::new(listen)), ..self }
    }

    /// Says how far a long stage has come.
    pub fn progress(&self, news: impl fmt::Display) {
        self.progress.iter().for_each(|listen| listen(&news.to_string()));
    }

    /// Runs a stage that makes no graph.
    pub fn stage<T>(&self, name: &'static str, work: impl FnOnce() -> T) -> T {
        self.pass(name, work, |_| None)
    }

    /// Runs a stage, in whose result `ir` finds the graph.
    pub fn pass<T>(
        &self,
        name: &'static str,
        work: impl FnOnce() -> T,
        ir: impl FnOnce(&T) -> Option<&dyn fmt::Display>,
    ) -> T {
        let start = Instant::now();
        let result = work();
        if let Some(watch) = &self.stages {
            watch(Stage { name, time: start.elapsed(), ir: ir(&result) });
        }
        result
    }
}

impl fmt::Debug for Trace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Trace").finish_non_exhaustive()
    }
}
