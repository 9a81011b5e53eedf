//! The quantizer's stages, in order.

use graph::{Graph, Interval, Tensor, Trace, ValueMap};

use crate::analysis::{Groups, WideValues};
use crate::balance::{self, has_free_width, spare_frail_layers};
use crate::choice::Choice;
use crate::files::Replay;
use crate::harm::{Harm, measure, thorough_probes};
use crate::lint::lint;
use crate::observe::{Evidence, Statistics, Subset, observe};
use crate::options::Override;
use crate::problem::Problem;
use crate::restructure::{self, Appraisal};
use crate::search::{fit, hold_back, raise};
use crate::transform::transform;
use crate::weights::quotas;
use crate::{
    Effort, Error, Finding, Fitted, Judge, Options, Plan, Precision, Raised, Remedy, Restructuring, Samples,
    SavedPlan, Settings, Target, Transforms, Width,
};

/// A stream's neighbouring calls are much alike.
const CALLS_FOR_A_SAMPLE: usize = 16;
/// Any range will do to find out whether a graph lowers.
const PLACEHOLDER_RANGE: Interval = Interval::new(-4.0, 4.0);

#[derive(Clone)]
pub struct Quantizer<'a> {
    pub options: Options,
    pub settings: Settings,
    pub target: &'a dyn Target,
    /// The searches need one.
    pub judge: Option<&'a dyn Judge>,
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
    pub decisions: Decisions,
}

/// What the user should be told of the plan.
#[derive(Debug, Default)]
pub struct Decisions {
    /// The layers whose weights keep 8 bits, though fewer were asked for.
    pub spared: Vec<String>,
    /// Present if a least accuracy was asked for, and no goal.
    pub raised: Option<Raised>,
    /// Present if there was a goal.
    pub fitted: Option<Fitted>,
}

impl Quantized {
    /// A plan with nothing to add to it.
    pub fn plain(graph: Graph, plan: Plan) -> Self {
        Self {
            graph,
            plan,
            transforms: Transforms::default(),
            warnings: Vec::new(),
            decisions: Decisions::default(),
        }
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
        Self {
            transforms: Transforms { gains: gains.collect(), ..Transforms::default() },
            ..Self::plain(graph, plan)
        }
    }

    pub fn save(&self) -> SavedPlan {
        SavedPlan::new(&self.graph, &self.plan, &self.transforms)
    }
}

impl<'a> Quantizer<'a> {
    /// With the default options.
    pub fn new(target: &'a dyn Target) -> Self {
        Self {
            options: Options::default(),
            settings: Settings::default(),
            target,
            judge: None,
            trace: Trace::default(),
        }
    }

    /// Whether a model is a transformer whose values may change. A range in the settings is for a value as it is.
    pub fn may_restructure(&self, graph: &Graph) -> bool {
        let has_no_range =
            |overrides: ValueMap<Override>| !overrides.iter().any(|(_, given)| given.has_range());
        self.options.effort != Effort::Low
            && restructure::is_worth_trying(graph)
            && self.overrides(graph, &Groups::new(graph)).is_ok_and(has_no_range)
    }

    /// Changes such a model so that it quantizes well, and says how.
    pub fn restructure(&self, graph: Graph, samples: &dyn Samples) -> Result<(Graph, Restructuring), Error> {
        let count = thorough_probes(&graph) * if graph.states.is_empty() { 1 } else { CALLS_FOR_A_SAMPLE };
        let some = &Subset::spread(samples, &graph, count);
        let options = Options { effort: Effort::Normal, goal: None, ..self.options.clone() };
        let quiet = Quantizer { options, trace: Trace::default(), ..self.clone() };
        let appraise = |graph: &Graph| quiet.appraise(graph, some);
        self.trace.stage("restructure", || restructure::choose(graph, some, self.target, appraise))
    }

    fn appraise(&self, graph: &Graph, samples: &dyn Samples) -> Result<Appraisal, Error> {
        let groups = &Groups::new(graph);
        let overrides = &self.overrides(graph, groups)?;
        let evidence = &self.gather(graph, groups, overrides, Data::Calibration(samples))?;
        let problem = self.problem(graph, groups, overrides, evidence);
        let first = Choice::first(problem).draft(problem, None)?;
        let precisions = &first.choice.precisions;
        let harms = measure(problem, precisions, &first.plan.weights, (samples, thorough_probes(graph) / 2))?;
        let within_reach = |(id, _)| {
            let (leader, Harm { weights, .. }) = (groups.leader[id], harms[id]);
            let int8 = harms[leader].at(precisions[leader]);
            Harm {
                int8,
                int16: if has_free_width(problem, leader) { harms[leader].int16 } else { int8 },
                weights,
            }
        };
        Ok(Appraisal {
            figures: balance::widened(problem, &first.choice, &harms, 0.0).1,
            harms: graph.nodes().map(within_reach).collect(),
            is_wide: self.options.activations == Width::Int16,
        })
    }

    /// Plans a graph for an integer target. Calibration data is needed unless the model arrives quantized.
    pub fn quantize(&self, mut graph: Graph, data: Data<'_>) -> Result<Quantized, Error> {
        let Self { options, trace, .. } = self;
        let groups = &Groups::new(&graph);
        let overrides = &self.overrides(&graph, groups)?;
        let parts = match data {
            Data::Calibration(samples) if options.goal.is_some() => Some(hold_back(&graph, samples)),
            Data::Calibration(_) | Data::Example(_) | Data::Absent => None,
        };
        let data = parts.as_ref().map_or(data, |[seen, _]| Data::Calibration(seen));
        let mut evidence = trace.stage("observe", || self.gather(&graph, groups, overrides, data))?;
        let transforms = match &mut evidence {
            Evidence::Calibration(statistics) if options.effort != Effort::Low => {
                trace.stage("transform", || transform(&mut graph, groups, statistics, overrides))
            }
            Evidence::Calibration(_) | Evidence::Example(_) | Evidence::Absent => Transforms::default(),
        };
        let problem = self.problem(&graph, groups, overrides, &evidence);
        let (plan, decisions) = match data {
            Data::Calibration(samples) => self.measured_plan(problem, samples, parts.as_ref())?,
            Data::Example(_) | Data::Absent if options.min_sqnr.is_some() => {
                let problem = "a least SQNR was asked for, but there is no data to measure it on".to_owned();
                return Err(Error::Invalid { problem, remedy: Some(Remedy::Calibrate) });
            }
            Data::Example(_) | Data::Absent => (self.plan(problem)?, Decisions::default()),
        };
        let findings = trace.stage("lint", || lint(problem, &plan));
        let observed = match evidence {
            Evidence::Calibration(Statistics { warnings, .. }) => warnings,
            Evidence::Example(_) | Evidence::Absent => Vec::new(),
        };
        let warnings = observed.into_iter().map(Finding::from).chain(findings).collect();
        Ok(Quantized { graph, plan, transforms, warnings, decisions })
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
        Problem {
            graph,
            groups,
            evidence,
            overrides,
            options: &self.options,
            target: self.target,
            trace: &self.trace,
        }
    }

    fn plan(&self, problem: Problem<'_>) -> Result<Plan, Error> {
        Ok(Choice::first(problem).draft(problem, None)?.plan)
    }

    /// `parts` are the samples that calibration saw, and those that were held back for a goal.
    fn measured_plan(
        &self,
        problem: Problem<'_>,
        samples: &dyn Samples,
        parts: Option<&[Subset<'_>; 2]>,
    ) -> Result<(Plan, Decisions), Error> {
        let (Self { options, trace, .. }, mut decisions) = (self, Decisions::default());
        let mut draft = balance::choose(problem, samples)?;
        if options.weight_bits < 8 {
            let spared;
            (draft, spared) = spare_frail_layers(problem, samples, draft)?;
            decisions.spared =
                spared.into_iter().map(|id| problem.graph[id].origin.label().to_owned()).collect();
        }
        let judge = || self.judge.ok_or_else(|| Error::invalid("a search needs a judge"));
        let quiet = Problem { trace: &Trace::default(), ..problem };
        let plan = match (options.goal.zip(parts), options.min_sqnr) {
            (Some((goal, parts)), _) => {
                let (plan, fitted) = trace.stage("search", || fit(quiet, (parts, judge()?), draft, goal))?;
                decisions.fitted = Some(fitted);
                plan
            }
            (None, Some(least)) => {
                let (plan, raised) =
                    trace.stage("search", || raise(quiet, (samples, judge()?), draft, least))?;
                decisions.raised = Some(raised);
                plan
            }
            (None, None) => draft.plan,
        };
        Ok((plan, decisions))
    }
}
