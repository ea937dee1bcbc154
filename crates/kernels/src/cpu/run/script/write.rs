//! Writes an instruction out as lines.

use std::marker::PhantomData;
use std::ops::Range;

use smallvec::SmallVec;

use super::{Line, RECENT, Script, Stretch, Sum, Text};
use crate::cpu::nest::{self, Axis, Nest};
use crate::cpu::run::{ARENA, Address, PARTIAL, Step};
use crate::program::{Epilogue, Fold, Formula, Instruction, Kind};
use crate::simd::{self, Element, MAX_LANES, Order};

/// With more results, or more points in all, loops are as quick and take less memory.
const MOST_RESULTS: usize = 32;
const MOST_POINTS: usize = 4096;
/// Longer sums must run along vectors.
const MOST_TERMS: usize = 32;
/// The cycles that a kernel takes to get going.
const SETUP_CYCLES: usize = 60;

/// An instruction in the terms of a line. Operands go by their numbers.
struct Outline<'a> {
    first: Option<usize>,
    /// One if its sources are added up, two if their products are, and otherwise none.
    factors: usize,
    others: Range<usize>,
    formula: Formula,
    summed: Nest,
    /// Each operand's offset at each result.
    offsets: Vec<SmallVec<usize, 2>>,
    addresses: &'a [Address],
    /// The lines of the instructions before it.
    earlier: &'a [Line],
}

/// The text of an instruction, and the cycles that it takes.
#[derive(Default)]
struct Draft {
    text: Text,
    cycles: usize,
}

impl<T: Element> Script<T> {
    /// Appends an instruction if it is quicker here than as `step`, and says whether it was.
    pub fn take(&mut self, instruction: &Instruction, step: &Step<T>) -> bool {
        let Some(outline) = Outline::of(instruction, &step.addresses, &self.text.lines) else {
            return false;
        };
        let most = SETUP_CYCLES + step.kernel.cycles();
        let ways = &[None, Some([1, 2]), Some([2, 1])][..if outline.factors == 2 { 3 } else { 1 }];
        let drafts = ways.iter().filter_map(|&dots| outline.draft::<T>(dots, most));
        let Some(draft) = drafts.min_by_key(|draft| draft.cycles) else {
            return false;
        };
        let Text { lines, stretches, orders } = &mut self.text;
        let own = lines.len()..lines.len() + draft.text.lines.len();
        self.instructions.push((own, stretches.len(), orders.len()));
        lines.extend(draft.text.lines);
        stretches.extend(draft.text.stretches);
        orders.extend(draft.text.orders);
        true
    }
}

impl<'a> Outline<'a> {
    fn of(
        instruction: &Instruction,
        addresses: &'a [Address],
        earlier: &'a [Line],
    ) -> Option<Self> {
        let points = instruction.extents.iter().try_fold(1_usize, |all, &len| all.checked_mul(len));
        points.filter(|points| (1..=MOST_POINTS).contains(points))?;
        let (first, factors, formula) = match instruction.kind {
            Kind::Map(formula) => ((formula != Formula::Zero).then_some(1), 0, formula),
            Kind::Reduce(Fold::Sum) => (None, 1, Formula::Copy),
            Kind::Reduce(Fold::Dot) => (None, 2, Formula::Copy),
            Kind::Contract { addend, epilogue, .. } => {
                let formula = match epilogue {
                    Epilogue::None => Formula::Copy,
                    Epilogue::Unary(function) => Formula::Unary(function),
                    Epilogue::Chain(function) => Formula::Chain(function),
                };
                (addend.then_some(3), 2, formula)
            }
            _ => return None,
        };
        let (summed, kept): (Nest, Nest) =
            nest::axes_of(instruction).into_iter().partition(|axis| axis.strides[0] == 0);
        let kept = Some(nest::streamline(kept, 0)).filter(|it| nest::points(it) <= MOST_RESULTS)?;
        Some(Self {
            first,
            factors,
            others: first.unwrap_or(factors) + 1..addresses.len(),
            formula,
            summed: nest::streamline(summed, 1),
            offsets: (0..addresses.len()).map(|operand| nest::offsets(&kept, operand)).collect(),
            addresses,
            earlier,
        })
    }

    /// The lines, unless they take more than `most` cycles. With `dots`, the sum runs along vectors
    /// of those two operands, of which only the second moves within a line.
    fn draft<T>(&self, dots: Option<[usize; 2]>, most: usize) -> Option<Draft> {
        let (lanes, mut draft, mut start) = (simd::lanes::<T>(), Draft::default(), 0);
        while start < self.offsets[0].len() {
            let ends = start + 2..=self.offsets[0].len().min(start + lanes);
            let fits = |&end: &usize| self.fit_one_line(start..end, dots, lanes);
            let end = ends.take_while(fits).last().unwrap_or(start + 1);
            let results = std::mem::replace(&mut start, end)..end;
            Writer::<T> { outline: self, results, draft: &mut draft, numbers: PhantomData }
                .line(dots)?;
            if draft.cycles > most {
                return None;
            }
        }
        Some(draft)
    }

    fn fit_one_line(&self, results: Range<usize>, dots: Option<[usize; 2]>, lanes: usize) -> bool {
        self.offsets.iter().enumerate().all(|(operand, offsets)| {
            let offsets = &offsets[results.clone()];
            let move_by =
                |step: usize| offsets.array_windows().all(|&[at, next]| at + step == next);
            match dots {
                _ if operand == 0 => move_by(1),
                Some([still, _]) if operand == still => move_by(0),
                Some([_, moving]) if operand == moving => {
                    offsets[1].checked_sub(offsets[0]).is_some_and(move_by)
                }
                _ => span(offsets).len() <= lanes,
            }
        })
    }
}

/// From the least of some offsets to just past the greatest.
fn span(offsets: &[usize]) -> Range<usize> {
    offsets.iter().fold(offsets[0]..0, |span, &it| span.start.min(it)..span.end.max(it + 1))
}

/// Adds the line for some results to a draft. It fails if the sum cannot be written so, or an
/// address is too large to hold.
struct Writer<'a, T> {
    outline: &'a Outline<'a>,
    results: Range<usize>,
    draft: &'a mut Draft,
    numbers: PhantomData<T>,
}

impl<'a, T> Writer<'a, T> {
    fn line(mut self, dots: Option<[usize; 2]>) -> Option<()> {
        let Outline { first, factors, ref others, formula, .. } = *self.outline;
        first.into_iter().try_for_each(|operand| self.pick(&[(operand, &[0])]))?;
        let sum = match dots {
            Some(factors) => self.dots(factors)?,
            None if factors > 0 => self.terms()?,
            None => Sum::Nothing,
        };
        others.clone().try_for_each(|operand| self.pick(&[(operand, &[0])]))?;
        let (to, has_first) = (self.stretch(0, &[0])?, first.is_some());
        self.draft.text.lines.push(Line {
            has_first,
            sum,
            others: others.len() as u8,
            formula,
            to,
        });
        self.draft.cycles += 10 + 2 * others.len();
        Some(())
    }

    fn dots(&mut self, factors @ [still, moving]: [usize; 2]) -> Option<Sum> {
        let &[Axis { len, strides: [_, 1, 1, ..] }] = &self.outline.summed[..] else { return None };
        for operand in factors {
            let start = self.place(operand, self.offsets(operand)[0], 1)?;
            self.draft.text.stretches.push(start);
        }
        let lanes = simd::lanes::<T>();
        let (starts, vectors) = (self.offsets(moving), len.div_ceil(lanes));
        for first in [vectors.saturating_sub(2) * lanes, (vectors - 1) * lanes] {
            let end = self.place(still, self.offsets(still)[0] + first, lanes.min(len - first))?;
            let recent = Some(self.or_recent(end)).filter(|it| it.offset == end.offset);
            self.draft.text.stretches.push(recent.unwrap_or(end));
        }
        let pitch = starts.get(1).map_or(0, |next| next - starts[0]);
        self.draft.cycles += 16 + starts.len().div_ceil(4) * (6 + 3 * vectors);
        Some(Sum::Dots { depth: len.try_into().ok()?, pitch: pitch.try_into().ok()? })
    }

    /// The sum term by term, with as many from each load as fit in a vector.
    fn terms(&mut self) -> Option<Sum> {
        let Outline { factors, ref summed, .. } = *self.outline;
        let depth = Some(nest::points(summed)).filter(|&depth| depth <= MOST_TERMS)?;
        let terms: Vec<_> = (1..=factors).map(|it| (it, nest::offsets(summed, it))).collect();
        let fits = |operand: usize, terms: &[usize]| {
            span(self.offsets(operand)).len() + span(terms).len() - 1 <= simd::lanes::<T>()
        };
        let all_fit =
            |each| terms.iter().all(|(it, all)| all.chunks(each).all(|some| fits(*it, some)));
        let each = (1..=depth).rev().find(|&each| depth % each == 0 && all_fit(each))?;
        for first in (0..depth).step_by(each) {
            let some = terms.iter().map(|(operand, all)| (*operand, &all[first..first + each]));
            self.pick(&some.collect::<SmallVec<_, 2>>())?;
        }
        // Terms wait for one another.
        self.draft.cycles += 2 * factors * depth;
        let (loads, each) = ((depth / each) as u32, each as u32);
        Some(if factors == 2 { Sum::Products { loads, each } } else { Sum::Terms { loads, each } })
    }

    /// Loads each of one or two operands once, and orders them in turn for each of their terms.
    fn pick(&mut self, operands: &[(usize, &[usize])]) -> Option<()> {
        let mut starts = [0; 2];
        for (start, &(operand, terms)) in starts.iter_mut().zip(operands) {
            let loaded = self.or_recent(self.stretch(operand, terms)?);
            *start = loaded.offset as usize;
            self.draft.text.stretches.push(loaded);
        }
        for term in 0..operands[0].1.len() {
            for (start, &(operand, terms)) in starts.into_iter().zip(operands) {
                let first = self.outline.addresses[operand].offset + terms[term];
                let lanes: SmallVec<_, MAX_LANES> =
                    self.offsets(operand).iter().map(|it| first + it - start).collect();
                self.draft.text.orders.push(Order::new::<T>(&lanes));
            }
        }
        Some(())
    }

    /// The result of a recent line if all that is `wanted` is there, and otherwise `wanted` itself.
    fn or_recent(&self, wanted: Stretch) -> Stretch {
        let end = |it: &Stretch| it.offset + u32::from(it.len);
        let lines = self.outline.earlier.iter().chain(&self.draft.text.lines).rev();
        let recent = lines.take(RECENT).zip(1..).map(|(line, age)| Stretch { age, ..line.to });
        let mut near = recent.filter(|it| it.memory == wanted.memory);
        let writer = near.find(|it| it.offset < end(&wanted) && wanted.offset < end(it));
        writer.filter(|it| it.offset <= wanted.offset && end(&wanted) <= end(it)).unwrap_or(wanted)
    }

    fn offsets(&self, operand: usize) -> &'a [usize] {
        &self.outline.offsets[operand][self.results.clone()]
    }

    /// What an operand has at some terms of each of the results.
    fn stretch(&self, operand: usize, terms: &[usize]) -> Option<Stretch> {
        let (results, terms) = (span(self.offsets(operand)), span(terms));
        self.place(operand, results.start + terms.start, results.len() + terms.len() - 1)
    }

    fn place(&self, operand: usize, start: usize, len: usize) -> Option<Stretch> {
        let Address { memory, offset, .. } = self.outline.addresses[operand];
        // One name for each memory shows which lines overlap.
        let memory = if memory == PARTIAL { ARENA } else { memory }.try_into().ok()?;
        let end = u32::try_from(offset + start + len).ok()?;
        Some(Stretch { memory, offset: end - len as u32, len: len as u16, age: 0 })
    }
}
