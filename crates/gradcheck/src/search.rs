//! Chooses the lines along which an input is checked, and sums up what they show.

use std::ops::Range;
use std::sync::OnceLock;

use rand::RngExt;
use tapegrad_autodiff::{Rng, seeded};
use tapegrad_kernels::threads;

use crate::judge::{Finding, Judge, tolerance};
use crate::pattern;
use crate::report::{Entry, InputReport, Opinion, Verdict};
use crate::subject::{Function, Line, Subject, norm};

/// The fewest entries that are worth a thread and a plan of their own.
const ENTRIES_PER_TASK: usize = 64;
/// The quick mode checks inputs up to this size entry by entry.
const SMALL: usize = 16;
/// How many random directions must agree before a range of entries does.
const DIRECTIONS: usize = 2;
/// The quick mode gives up on an input after this many bisections, or this many wrong entries.
const BISECTIONS: usize = 64;
const WRONG_ENTRIES: usize = 4;
/// How many undecided entries of an input are tried again op by op, which is slow.
const RETRIES: usize = 64;

/// How thorough a check is.
#[derive(Clone, Copy, Default)]
pub(crate) struct Effort {
    pub quick: bool,
    pub seed: u64,
}

type Findings = Vec<(Range<usize>, Finding)>;

/// A weight that is far from zero, so that no entry escapes notice.
pub(crate) fn random_weight(rng: &mut Rng) -> f64 {
    let uniform: f64 = rng.random_range(-1.0..1.0);
    uniform + 0.5_f64.copysign(uniform)
}

/// Checks `subject`, whose gradient is the `tested` opinion, and fills in `report`.
pub(crate) fn examine(
    subject: &Subject<'_>,
    tested: Opinion,
    effort: Effort,
    report: &mut InputReport,
) {
    let (judge, len) = (Judge::new(subject), subject.point.len());
    let mut findings = match effort.quick && len > SMALL {
        true => bisect(&judge, &mut *(subject.function)(), len, &mut seeded(effort.seed)),
        false => each_entry(&judge, subject),
    };
    let undecided = findings
        .iter_mut()
        .filter(|(range, it)| range.len() == 1 && it.verdict == Verdict::Imprecise);
    for (range, finding) in undecided.take(RETRIES) {
        finding
            .retry_by_ops(&*(subject.function)(), Line { start: range.start, direction: &[1.0] });
    }
    let (mut gaps, mut refuted, mut alike) = (Vec::new(), [false; 2], true);
    for (range, finding) in findings {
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

fn one_entry(
    judge: &Judge<'_, '_>,
    function: &mut dyn Function,
    index: usize,
) -> (Range<usize>, Finding) {
    (index..index + 1, judge.judge(function, Line { start: index, direction: &[1.0] }))
}

fn each_entry(judge: &Judge<'_, '_>, subject: &Subject<'_>) -> Findings {
    let len = subject.point.len();
    let tasks = (len / ENTRIES_PER_TASK).clamp(1, 4 * threads::available());
    let shares: Vec<OnceLock<Findings>> = (0..tasks).map(|_| OnceLock::new()).collect();
    threads::for_each(tasks, &|task| {
        let (mut function, share) =
            ((subject.function)(), task * len / tasks..(task + 1) * len / tasks);
        shares[task]
            .get_or_init(|| share.map(|index| one_entry(judge, &mut *function, index)).collect());
    });
    shares.into_iter().filter_map(OnceLock::into_inner).flatten().collect()
}

/// Halves each range that does not agree, the worst and smallest first, down to single entries.
fn bisect(
    judge: &Judge<'_, '_>,
    function: &mut dyn Function,
    len: usize,
    rng: &mut Rng,
) -> Findings {
    let mut try_range = |range: Range<usize>| {
        if range.len() == 1 {
            return one_entry(judge, function, range.start);
        }
        let mut tries = 0;
        loop {
            let direction: Vec<f64> = range.clone().map(|_| random_weight(rng)).collect();
            let finding = judge.judge(function, Line { start: range.start, direction: &direction });
            tries += 1;
            if tries == DIRECTIONS || finding.verdict != Verdict::Agrees {
                return (range, finding);
            }
        }
    };
    let mut findings = vec![try_range(0..len)];
    for _ in 0..BISECTIONS {
        let failed = |(range, finding): &&(Range<usize>, Finding)| {
            range.len() == 1 && finding.verdict.is_failure()
        };
        let open = findings
            .iter()
            .enumerate()
            .filter(|(_, (range, finding))| range.len() > 1 && finding.verdict != Verdict::Agrees);
        let next =
            open.min_by_key(|(_, (range, finding))| (!finding.verdict.is_failure(), range.len()));
        let Some((position, _)) =
            next.filter(|_| findings.iter().filter(failed).count() < WRONG_ENTRIES)
        else {
            break;
        };
        let Range { start, end } = findings[position].0;
        let middle = start.midpoint(end);
        let halves = [try_range(start..middle), try_range(middle..end)];
        findings.splice(position..=position, halves);
    }
    findings
}
