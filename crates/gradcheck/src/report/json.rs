//! A report as JSON.

use serde_json::{Map, Value, json};
use tapegrad_autodiff::inspect::OpSite;

use super::{Culprit, Entry, InputReport, Mode, Opinion, Pattern, Report, Verdict};

/// How many of an input's worst entries are listed.
const LISTED: usize = 10;

impl Report {
    /// The report as JSON. A number that is not finite becomes `null`.
    pub fn to_json(&self) -> Value {
        let culprit =
            |it: &Culprit| json!({ "site": site(&it.site), "inputs": inputs(&it.inputs) });
        json!({
            "passed": self.passed(),
            "verdict": verdict(self.verdict()),
            "precision": self.precision,
            "relative_gap_from_differences": self.gap_from_differences(),
            "relative_gap_from_hand": self.gap_from_hand(),
            "inputs": inputs(&self.inputs),
            "culprits": self.culprits.iter().map(culprit).collect::<Value>(),
        })
    }
}

fn inputs(inputs: &[InputReport]) -> Value {
    inputs.iter().map(input).collect()
}

fn input(input: &InputReport) -> Value {
    let entry = |entry: &Entry| {
        json!({
            "position": input.position(entry),
            "autodiff": entry.autodiff,
            "by_hand": entry.by_hand,
            "differences": entry.numeric,
            "error": entry.error,
        })
    };
    let counts = input.tally.counts().map(|(it, count)| (verdict(it).to_owned(), count.into()));
    json!({
        "name": input.name,
        "shape": input.shape,
        "order": input.order,
        "mode": if input.mode == Mode::Reverse { "reverse" } else { "forward" },
        "verdict": verdict(input.verdict),
        "entries": counts.collect::<Map<_, _>>(),
        "agreeing_by_ops": input.agreeing_by_ops(),
        "norm": input.norm,
        "gap_from_differences": input.gap_from_differences,
        "gap_from_hand": input.gap_from_hand,
        "worst_entries": input.worst_entries().into_iter().take(LISTED).map(entry).collect::<Value>(),
        "odd_one_out": input.odd_one_out.map(|opinion| match opinion {
            Opinion::Autodiff => "autodiff",
            Opinion::ByHand => "by_hand",
            Opinion::Differences => "differences",
        }),
        "pattern": input.pattern.map(pattern),
        "kink": input.kink.as_ref().map(site),
        "fault": input.fault.as_ref().map(ToString::to_string),
        "surrogates": input.surrogates.iter().map(site).collect::<Value>(),
    })
}

fn site(site: &OpSite) -> Value {
    json!({ "op": site.op, "file": site.location.file(), "line": site.location.line() })
}

fn verdict(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::Agrees => "agrees",
        Verdict::Surrogate => "surrogate",
        Verdict::AtKink => "at_kink",
        Verdict::Imprecise => "imprecise",
        Verdict::Disconnected => "disconnected",
        Verdict::NotFinite => "not_finite",
        Verdict::Wrong => "wrong",
    }
}

fn pattern(pattern: Pattern) -> Value {
    match pattern {
        Pattern::Zero => json!({ "kind": "zero" }),
        Pattern::Sign => json!({ "kind": "sign" }),
        Pattern::Factor(factor) => json!({ "kind": "factor", "factor": factor }),
        Pattern::Transposed => json!({ "kind": "transposed" }),
        Pattern::MissingSum { axis, row } => {
            json!({ "kind": "missing_sum", "axis": axis, "row": row })
        }
        Pattern::IgnoresUpstream => json!({ "kind": "ignores_upstream" }),
        Pattern::OneEntry => json!({ "kind": "one_entry" }),
    }
}
