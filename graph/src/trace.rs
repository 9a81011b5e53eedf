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
pub struct Trace(Option<Arc<Watcher>>);

type Watcher = dyn Fn(Stage<'_>) + Send + Sync;

impl Trace {
    pub fn new(watch: impl Fn(Stage<'_>) + Send + Sync + 'static) -> Self {
        Self(Some(Arc::new(watch)))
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
        if let Some(watch) = &self.0 {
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
