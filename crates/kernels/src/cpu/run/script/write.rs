//! Writes an instruction out as lines.

use std::ops::Range;

use smallvec::SmallVec;

use super::{Line, RECENT, Script, Stretch, Sum, Text};
use crate::cpu::nest::{self, Axis, Nest};
use crate::cpu::run::{ARENA, Address, PARTIAL, Step};
use crate::program::{Epilogue, Fold, Formula, Instruction, Kind};
use crate::simd::{self, Element, MAX_LANES, Order};

/// No instruction with more results, or more points in all, is worth trying.
const MOST_RESULTS: usize = 128;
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
    offsets: Vec<SmallVec<[usize; 2]>>,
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
        let drafts = [None, Some([1, 2]), Some([2, 1])].map(|dots| outline.draft::<T>(dots, most));
        let Some(draft) = drafts.into_iter().flatten().min_by_key(|draft| draft.cycles) else {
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

impl Stretch {
    fn end(&self) -> u32 {
        self.offset + u32::from(self.len)
    }

    /// The result of one of the last of `lines`, if these numbers are all there, or else itself.
    fn or_recent<'a>(self, lines: impl DoubleEndedIterator<Item = &'a Line>) -> Self {
        let recent = lines.rev().take(RECENT).zip(1..).map(|(line, age)| Self { age, ..line.to });
        let mut near = recent.filter(|it| it.memory == self.memory);
        let writer = near.find(|it| it.offset < self.end() && self.offset < it.end());
        writer.filter(|it| it.offset <= self.offset && self.end() <= it.end()).unwrap_or(self)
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
        let depth = match (dots, &self.summed[..]) {
            (None, _) => nest::points(&self.summed),
            (_, &[Axis { len, strides: [_, 1, 1, ..] }]) if self.factors == 2 => len,
            _ => return None,
        };
        let (lanes, mut draft, mut start) = (simd::lanes::<T>(), Draft::default(), 0);
        while start < self.offsets[0].len() {
            let ends = start + 2..=self.offsets[0].len().min(start + lanes);
            let fits = |&end: &usize| self.fit_one_line(start..end, dots, lanes);
            let results = start..ends.take_while(fits).last().unwrap_or(start + 1);
            start = results.end;
            let (cycles, line) = self.line::<T>(results, dots, depth, &mut draft.text)?;
            draft.text.lines.push(line);
            draft.cycles += cycles;
            if draft.cycles > most {
                return None;
            }
        }
        Some(draft)
    }

    fn fit_one_line(&self, results: Range<usize>, dots: Option<[usize; 2]>, lanes: usize) -> bool {
        self.offsets.iter().enumerate().all(|(operand, offsets)| {
            let offsets = &offsets[results.clone()];
            let move_by = |step: usize| offsets.windows(2).all(|pair| pair[0] + step == pair[1]);
            match dots {
                _ if operand == 0 => move_by(1),
                Some([still, _]) if operand == still => move_by(0),
                Some([_, moving]) if operand == moving => {
                    offsets[1].checked_sub(offsets[0]).is_some_and(move_by)
                }
                _ => offsets.iter().max() < offsets.iter().min().map(|it| it + lanes).as_ref(),
            }
        })
    }

    /// The cycles that a line takes, and the line, whose stretches and orders go to `text`. Fails
    /// if an address is too large to hold.
    fn line<T>(
        &self,
        results: Range<usize>,
        dots: Option<[usize; 2]>,
        depth: usize,
        text: &mut Text,
    ) -> Option<(usize, Line)> {
        let (lanes, narrow) = (simd::lanes::<T>(), |number: usize| u32::try_from(number).ok());
        let offsets = |operand: usize| &self.offsets[operand][results.clone()];
        // What an operand has at some terms of each of the results.
        let span = |operand: usize, terms: &[usize]| {
            let ends = |of: &[usize]| {
                of.iter().fold([usize::MAX, 0], |[low, high], &it| [low.min(it), high.max(it)])
            };
            let ([first, last], [first_term, last_term]) = (ends(offsets(operand)), ends(terms));
            first + first_term..last + last_term + 1
        };
        let stretch = |operand: usize, span: Range<usize>| {
            let Address { memory, offset, .. } = self.addresses[operand];
            let memory = narrow(if memory == PARTIAL { ARENA } else { memory })?;
            narrow(offset + span.end)?;
            Some(Stretch {
                memory,
                offset: (offset + span.start) as u32,
                len: span.len() as u16,
                age: 0,
            })
        };
        // Loads each operand once, and orders them in turn for each of their terms.
        let pick = |text: &mut Text, operands: &[(usize, &[usize])]| {
            let mut starts = [0; 2];
            for (start, &(operand, terms)) in starts.iter_mut().zip(operands) {
                let wanted = stretch(operand, span(operand, terms))?;
                let loaded = wanted.or_recent(self.earlier.iter().chain(&text.lines));
                *start = loaded.offset as usize;
                text.stretches.push(loaded);
            }
            for term in 0..operands[0].1.len() {
                for (start, &(operand, terms)) in starts.into_iter().zip(operands) {
                    let first = self.addresses[operand].offset + terms[term];
                    let positions = offsets(operand).iter().map(|it| first + it - start);
                    text.orders
                        .push(Order::new::<T>(&positions.collect::<SmallVec<[_; MAX_LANES]>>()));
                }
            }
            Some(())
        };

        self.first.into_iter().try_for_each(|operand| pick(text, &[(operand, &[0])]))?;
        let (cycles, sum) = if let Some(factors @ [_, moving]) = dots {
            for operand in factors {
                let start = offsets(operand)[0];
                text.stretches.push(stretch(operand, start..start + 1)?);
            }
            let pitch = offsets(moving).get(1).map_or(0, |next| next - offsets(moving)[0]);
            let cycles = 16 + results.len().div_ceil(4) * (6 + 3 * depth.div_ceil(lanes));
            (cycles, Sum::Dots { depth: narrow(depth)?, pitch: narrow(pitch)? })
        } else if self.factors == 0 {
            (0, Sum::Nothing)
        } else if depth > MOST_TERMS {
            return None;
        } else {
            let factors: Vec<_> =
                (1..=self.factors).map(|it| (it, nest::offsets(&self.summed, it))).collect();
            let fit = |each: usize| {
                factors.iter().all(|(it, terms)| {
                    terms.chunks(each).all(|terms| span(*it, terms).len() <= lanes)
                })
            };
            let each = (1..=depth).rev().find(|&each| depth % each == 0 && fit(each))?;
            for first in (0..depth).step_by(each) {
                let terms = factors.iter().map(|(it, terms)| (*it, &terms[first..first + each]));
                pick(text, &terms.collect::<Vec<_>>())?;
            }
            let (loads, each) = (narrow(depth / each)?, narrow(each)?);
            // Terms wait for one another.
            let cycles = 2 * self.factors * depth;
            (
                cycles,
                if self.factors == 2 {
                    Sum::Products { loads, each }
                } else {
                    Sum::Terms { loads, each }
                },
            )
        };
        self.others.clone().try_for_each(|operand| pick(text, &[(operand, &[0])]))?;
        let (has_first, others) = (self.first.is_some(), self.others.len());
        let to = stretch(0, span(0, &[0]))?;
        let line = Line { has_first, sum, others: others as u8, formula: self.formula, to };
        Some((10 + 2 * others + cycles, line))
    }
}
