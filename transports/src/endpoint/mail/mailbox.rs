//! Which receive gets which letter, under one label.
//!
//! A letter stays here until it is taken, and is only *lent* to a reader before that. Of each
//! sender's letters only the oldest is lent, so a reader that gives up cannot upset their order.

use std::collections::VecDeque;

use bytes::BytesMut;

use crate::endpoint::call::CallKey;
use crate::{Rank, Tag};

/// A message that has not been received.
pub(super) struct Letter {
    pub(super) tag: Tag,
    pub(super) contents: Contents,
}

pub(super) enum Contents {
    Whole(BytesMut),
    /// The sender keeps the bytes until a reader asks for them.
    Offered {
        number: u64,
        length: usize,
    },
    /// It was an offer, whose sender gave up while it was lent.
    Withdrawn,
}

/// The letters of one sender, of which there is at least one.
struct Pile {
    from: Rank,
    letters: VecDeque<Letter>,
    lent_to: Option<CallKey>,
}

struct Reader {
    call: CallKey,
    /// The only sender that it wants, if any.
    from: Option<Rank>,
    has_letter: bool,
}

#[derive(Default)]
pub(super) struct Mailbox {
    /// A sender that has been served goes to the back.
    piles: VecDeque<Pile>,
    readers: VecDeque<Reader>,
}

impl Mailbox {
    pub(super) fn is_empty(&self) -> bool {
        self.piles.is_empty() && self.readers.is_empty()
    }

    pub(super) fn add_letter(&mut self, from: Rank, letter: Letter) {
        match self.piles.iter_mut().find(|pile| pile.from == from) {
            Some(pile) => pile.letters.push_back(letter),
            None => self.piles.push_back(Pile { from, letters: [letter].into(), lent_to: None }),
        }
    }

    pub(super) fn add_reader(&mut self, call: CallKey, from: Option<Rank>) {
        self.readers.push_back(Reader { call, from, has_letter: false });
    }

    /// Takes `call` out of line. A letter that it has been lent is free for the next reader.
    pub(super) fn remove_reader(&mut self, call: CallKey) {
        self.recall(call);
        if let Some(at) = self.readers.iter().position(|reader| reader.call == call) {
            self.readers.remove(at);
        }
    }

    /// Lends one free letter to the first reader that wants it, and returns that reader.
    pub(super) fn lend(&mut self) -> Option<CallKey> {
        self.piles.iter_mut().filter(|pile| pile.lent_to.is_none()).find_map(|pile| {
            let wants = |reader: &&mut Reader| {
                !reader.has_letter && reader.from.is_none_or(|from| from == pile.from)
            };
            let reader = self.readers.iter_mut().find(wants)?;
            (reader.has_letter, pile.lent_to) = (true, Some(reader.call));
            pile.lent_to
        })
    }

    /// The letter that `call` has been lent, and its sender.
    pub(super) fn lent_to(&self, call: CallKey) -> Option<(Rank, &Letter)> {
        let pile = self.piles.iter().find(|pile| pile.lent_to == Some(call))?;
        Some((pile.from, pile.letters.front()?))
    }

    /// Removes the letter that `call` has been lent. The reader keeps its place.
    pub(super) fn take(&mut self, call: CallKey) -> Option<(Rank, Letter)> {
        let from = self.recall(call)?;
        let pile = self.piles.back_mut()?;
        let letter = pile.letters.pop_front()?;
        self.piles.retain(|pile| !pile.letters.is_empty());
        Some((from, letter))
    }

    /// Ends the loan to `call`, moves its pile to the back, and returns the sender.
    fn recall(&mut self, call: CallKey) -> Option<Rank> {
        let at = self.piles.iter().position(|pile| pile.lent_to == Some(call))?;
        let pile = self.piles.remove(at)?;
        let from = pile.from;
        self.piles.push_back(Pile { lent_to: None, ..pile });
        self.readers.iter_mut().find(|reader| reader.call == call)?.has_letter = false;
        Some(from)
    }

    /// Voids an offer. Returns it, unless it has to stay because it is lent.
    pub(super) fn withdraw(&mut self, from: Rank, offer: u64) -> Option<Letter> {
        let pile = self.piles.iter_mut().find(|pile| pile.from == from)?;
        let at = pile.letters.iter().position(
            |letter| matches!(letter.contents, Contents::Offered { number, .. } if number == offer),
        )?;
        if at == 0 && pile.lent_to.is_some() {
            pile.letters[0].contents = Contents::Withdrawn;
            return None;
        }
        let letter = pile.letters.remove(at);
        self.piles.retain(|pile| !pile.letters.is_empty());
        letter
    }

    pub(super) fn has_letter_from(&self, from: Rank) -> bool {
        self.piles.iter().any(|pile| pile.from == from)
    }

    /// Each reader that has no letter, with the sender that it wants.
    pub(super) fn waiting(&self) -> impl Iterator<Item = (CallKey, Option<Rank>)> + '_ {
        let waiting = self.readers.iter().filter(|reader| !reader.has_letter);
        waiting.map(|reader| (reader.call, reader.from))
    }

    pub(super) fn into_letters(self) -> impl Iterator<Item = (Rank, Letter)> {
        let letters = |pile: Pile| pile.letters.into_iter().map(move |letter| (pile.from, letter));
        self.piles.into_iter().flat_map(letters)
    }
}
