//! Sums up the findings on an input as its report.

use crate::judge::Finding;
use crate::pattern;
use crate::report::{Entry, InputReport, Opinion, Verdict};
use crate::search::{Effort, search};
use crate::subject::{Subject, norm, tolerance};

/// Checks `subject`, whose gradient is the `tested` opinion, and fills in `report`.
pub(crate) fn examine(
    subject: &Subject<'_>,
    tested: Opinion,
    effort: Effort,
    report: &mut InputReport,
) {
    let (mut gaps, mut refuted, mut alike) = (Vec::new(), [false; 2], true);
    for (range, finding) in search(subject, effort) {
        let Finding { mut verdict, claim, by_hand, numeric, error, by_ops, .. } = finding;
        if range.len() > 1 && verdict == Verdict::Wrong {
            verdict = Verdict::Imprecise;
        }
        report.tally.add(verdict, range.len());
        report.kink = report.kink.take().or(finding.kink);
        if verdict != Verdict::AtKink {
            gaps.push(claim - numeric);
        }
        if verdict == Verdict::Wrong {
            refuted = [0, 1].map(|opinion| refuted[opinion] || finding.refuted[opinion]);
            alike &= by_hand
                .is_some_and(|by_hand| (by_hand - claim).abs() < 0.01 * (numeric - claim).abs());
        }
        if range.len() == 1 {
            let (autodiff, by_hand) = if tested == Opinion::Autodiff {
                (Some(claim), by_hand)
            } else {
                (None, Some(claim))
            };
            report.entries.push(Entry {
                index: range.start,
                autodiff,
                by_hand,
                numeric,
                error,
                by_ops,
                verdict,
            });
        }
    }
    report.verdict = report.tally.verdict();
    report.norm = norm(&subject.gradient);
    report.gap_from_differences = norm(&gaps);
    report.gap_from_hand = subject.by_hand.as_ref().map(|by_hand| {
        norm(&by_hand.iter().zip(&subject.gradient).map(|(a, b)| a - b).collect::<Vec<_>>())
    });
    report.odd_one_out = match refuted {
        [true, false] => Some(tested),
        [false, true] => Some(Opinion::ByHand),
        [true, true] if alike => Some(Opinion::Differences),
        _ => None,
    };
    let wrong = if refuted[0] { tested } else { Opinion::ByHand };
    let claim = |entry: &Entry| entry.opinion(wrong).unwrap_or(f64::NAN);
    let tolerance = tolerance(subject.gradient_epsilon);
    report.pattern = pattern::among_entries(&report.entries, &report.shape, tolerance, claim);
}
