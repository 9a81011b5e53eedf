//! The quantizer's stages, in order.

use std::collections::BTreeMap;

use graph::{Graph, Interval, Tensor, Trace, ValueMap};

use crate::analysis::{Groups, WideValues};
use crate::assign::{assign, fine_layers, precisions};
use crate::files::Replay;
use crate::lint::lint;
use crate::observe::{Evidence, Statistics, observe};
use crate::options::Override;
use crate::problem::Problem;
use crate::search::raise;
use crate::transform::transform;
use crate::weights::{quotas, round};
use crate::{
    Effort, Error, Finding, Options, Plan, Precision, Raised, Remedy, Samples, SavedPlan, Settings, Target,
    Transforms,
};

/// Any range will do to find out whether a graph lowers.
const PLACEHOLDER_RANGE: Interval = Interval::new(-4.0, 4.0);

#[derive(Clone)]
pub struct Quantizer<'a> {
    pub options: Options,
    pub settings: Settings,
    pub target: &'a dyn Target,
    pub trace: Trace,
}

/// The inputs that ranges can be learnt from.
#[derive(Clone, Copy)]
pub enum Data<'a> {
    Calibration(&'a dyn Samples),
    /// The inputs that the model was exported with. They stand in for samples where a model that arrives quantized
    /// leaves a value out.
    Example(&'a [Tensor]),
    Absent,
}

#[derive(Debug)]
pub struct Quantized {
    /// The graph that the plan is for: the one that was given, after the transforms.
    pub graph: Graph,
    pub plan: Plan,
    pub transforms: Transforms,
    pub warnings: Vec<Finding>,
    /// Present if a least accuracy was asked for.
    pub raised: Option<Raised>,
}

impl Quantized {
    /// A plan with nothing to add to it.
    pub fn plain(graph: Graph, plan: Plan) -> Self {
        Self { graph, plan, transforms: Transforms::default(), warnings: Vec::new(), raised: None }
    }

    /// The [part](Graph::part) of the graph between these ports, with its share of the plan.
    pub fn part(&self, inputs: &[graph::Port], outputs: &[graph::Port]) -> Self {
        let (graph, moved) = self.graph.part(inputs, outputs);
        let values = self.plan.values.iter().filter(|&(id, _)| moved[id].is_some()).map(|(_, &repr)| repr);
        let weights =
            self.plan.weights.iter().filter_map(|(&id, weights)| Some((moved[id]?, weights.clone())));
        let gains = self.transforms.gains.iter().filter_map(|(&id, gains)| Some((moved[id]?, gains.clone())));
        let narrowed = self.plan.narrowed.iter().filter_map(|(&id, &dtype)| Some((moved[id]?, dtype)));
        let plan =
            Plan { values: values.collect(), weights: weights.collect(), narrowed: narrowed.collect() };
        Self { transforms: Transforms { gains: gains.collect() }, ..Self::plain(graph, plan) }
    }

    pub fn save(&self) -> SavedPlan {
        SavedPlan::new(&self.graph, &self.plan, &self.transforms)
    }
}

impl<'a> Quantizer<'a> {
    /// With the default options.
    pub fn new(target: &'a dyn Target) -> Self {
        Self { options: Options::default(), settings: Settings::default(), target, trace: Trace::default() }
    }

    /// Plans a graph for an integer target. Calibration data is needed unless the model arrives quantized.
    pub fn quantize(&self, mut graph: Graph, data: Data<'_>) -> Result<Quantized, Error> {
        let Self { options, trace, .. } = self;
        let groups = &Groups::new(&graph);
        let overrides = &self.overrides(&graph, groups)?;
        let mut evidence = trace.stage("observe", || self.gather(&graph, groups, overrides, data))?;
        let transforms = match &mut evidence {
            Evidence::Calibration(statistics) if options.effort != Effort::Low => {
                trace.stage("transform", || transform(&mut graph, groups, statistics, overrides))
            }
            Evidence::Calibration(_) | Evidence::Example(_) | Evidence::Absent => Transforms::default(),
        };
        let problem = self.problem(&graph, groups, overrides, &evidence);
        let (plan, raised) = match (options.min_sqnr, data) {
            (None, _) => (self.plan(problem)?, None),
            (Some(least), Data::Calibration(samples)) => trace
                .stage("search", || raise(problem, samples, least))
                .map(|(plan, raised)| (plan, Some(raised)))?,
            (Some(_), Data::Example(_) | Data::Absent) => {
                let problem = "a least SQNR was asked for, but there is no data to measure it on".to_owned();
                return Err(Error::Invalid { problem, remedy: Some(Remedy::Calibrate) });
            }
        };
        let findings = trace.stage("lint", || lint(problem, &plan));
        let observed = match evidence {
            Evidence::Calibration(Statistics { warnings, .. }) => warnings,
            Evidence::Example(_) | Evidence::Absent => Vec::new(),
        };
        let warnings = observed.into_iter().map(Finding::from).chain(findings).collect();
        Ok(Quantized { graph, plan, transforms, warnings, raised })
    }

    /// Plans a graph as a saved plan says.
    pub fn replay(&self, mut graph: Graph, saved: &SavedPlan) -> Result<Quantized, Error> {
        let groups = &Groups::new(&graph);
        let replay = Replay::new(saved, &graph, groups);
        let overrides = &replay.overrides(&graph, groups, self.target)?;
        let transforms = replay.transforms(&graph, groups)?;
        self.trace.stage("transform", || transforms.apply(&mut graph));
        let problem = self.problem(&graph, groups, overrides, &Evidence::Absent);
        let mut plan = self.plan(problem)?;
        let mut warnings = replay.restore_weights(&graph, &mut plan)?;
        warnings.extend(lint(problem, &plan));
        Ok(Quantized { transforms, warnings, ..Quantized::plain(graph, plan) })
    }

    /// A plan with made-up ranges wherever the model has none, to find out whether a graph can be lowered.
    pub fn dry_run(&self, graph: &Graph) -> Result<Plan, Error> {
        let groups = &Groups::new(graph);
        let mut overrides = self.overrides(graph, groups)?;
        let wide = WideValues::new(graph, groups, self.target);
        let is_wide = |id, given: Override| wide.wanted[id] && given.precision != Some(Precision::Int8);
        for id in groups.leaders().filter(|&id| graph[id].op.grid().is_none()) {
            if is_wide(id, overrides[id]) {
                continue;
            }
            overrides[id].range.get_or_insert(PLACEHOLDER_RANGE);
        }
        self.plan(self.problem(graph, groups, &overrides, &Evidence::Absent))
    }

    fn overrides(&self, graph: &Graph, groups: &Groups) -> Result<ValueMap<Override>, Error> {
        self.options.validate(self.target)?;
        let mut overrides = self.settings.overrides(graph, groups, self.target)?;
        let Options { input_width, output_width, .. } = self.options;
        for (ports, width) in [(&graph.inputs, input_width), (&graph.outputs, output_width)] {
            for port in ports.iter().filter(|port| groups.roles[port.value].is_computed_float()) {
                let given = &mut overrides[groups.leader[port.value]].precision;
                *given = given.or(width.map(Precision::from));
            }
        }
        Ok(overrides)
    }

    fn gather(
        &self,
        graph: &Graph,
        groups: &Groups,
        overrides: &ValueMap<Override>,
        data: Data<'_>,
    ) -> Result<Evidence, Error> {
        match data {
            Data::Calibration(samples) => {
                observe(graph, groups, samples, &quotas(graph, overrides, &self.options))
                    .map(Evidence::Calibration)
            }
            // An example that cannot be run, such as one of uninitialised memory, is as good as none.
            Data::Example(inputs) if groups.leaders().any(|id| graph[id].op.grid().is_none()) => {
                Ok(observe(graph, groups, &vec![inputs.to_vec()], &graph.table(0))
                    .map_or(Evidence::Absent, Evidence::Example))
            }
            Data::Example(_) | Data::Absent => Ok(Evidence::Absent),
        }
    }

    fn problem<'p>(
        &'p self,
        graph: &'p Graph,
        groups: &'p Groups,
        overrides: &'p ValueMap<Override>,
        evidence: &'p Evidence,
    ) -> Problem<'p> {
        Problem { graph, groups, evidence, overrides, options: &self.options, target: self.target }
    }

    fn plan(&self, problem: Problem<'_>) -> Result<Plan, Error> {
        let precisions = &precisions(problem);
        let values = self.trace.stage("assign", || assign(problem, precisions))?;
        let fine = &fine_layers(problem, precisions);
        let weights = self.trace.stage("round", || round(problem, &values, fine, &BTreeMap::new()));
        Ok(Plan::new(values, weights))
    }
}
