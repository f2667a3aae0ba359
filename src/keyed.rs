//! Orders of calls that ranks match by key, so that independent tasks need not take turns.

use std::hash::Hash;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use allhands_transports::{Group, Reused, Scope};

use crate::communicator::Seat;
use crate::{Communicator, Error, Result};

impl Communicator {
    /// A handle to the same ranks with an order of its own, which is shared with the handles that
    /// the other ranks make from an equal `key` of the same type. Making one sends nothing, and
    /// ranks may use their keys in any order. It keeps this handle's deadline or timeout.
    ///
    /// ```
    /// use allhands::op::Sum;
    ///
    /// # #[tokio::main] async fn main() { allhands::testing::run(3, |world| async move {
    /// let count = |word: &'static str| tokio::spawn(world.keyed(word).allreduce_one(word.len(), Sum));
    /// let (ox, yak) = (count("ox"), count("yak"));
    /// assert_eq!((ox.await.unwrap()?, yak.await.unwrap()?), (6, 9));
    /// # Ok::<_, allhands::Error>(()) }).await.into_iter().for_each(Result::unwrap); }
    /// ```
    ///
    /// # Errors
    /// A key is used once. Every call on the handle fails with [`Error::InvalidArgument`], and the
    /// key's first handle is not disturbed, if:
    /// - the key is in use on this rank, or is one that it remembers, as it does at least the last
    ///   65,536 that it finished with;
    /// - peers used it more than [`key_expiry`](crate::Config::key_expiry) ago. Their calls have
    ///   then failed with [`Error::Cancelled`].
    ///
    /// # Cancel safety
    /// Once the handle, its clones and its calls are gone, any further call that peers make under
    /// the key fails with [`Error::Cancelled`].
    #[must_use = "dropping the handle cancels the key"]
    pub fn keyed(&self, key: impl Hash) -> Self {
        let context = self.scope.context().child(("key", key)).expiring();
        let opened = match self.scope.extra.refusal {
            None => Self::open(self.home().clone(), context, self.limit),
            Some(refusal) => Err(refusal),
        };
        opened.unwrap_or_else(|refusal| self.refusing(refusal))
    }

    /// A handle to an order that no peer shares, on which every call fails.
    #[cold]
    fn refusing(&self, refusal: Reused) -> Self {
        static REFUSALS: AtomicU64 = AtomicU64::new(0);
        let context = self.scope.context().child(("refusal", REFUSALS.fetch_add(1, Relaxed)));
        let seat = Seat { refusal: Some(refusal), ..Seat::new(self.home().clone()) };
        let scope = Scope::open(self.engine().shared.clone(), context, Group::all(0), seat);
        Self { scope: scope.expect("the context is a new one"), limit: self.limit }
    }
}

impl Seat {
    /// Fails if the order was made from a key that could not be used.
    #[inline]
    pub(crate) fn check_key(&self) -> Result<()> {
        match self.refusal {
            None => Ok(()),
            Some(Reused::Used) => Err(Error::invalid(
                "keyed: this rank has used the key before: expected a new key for each handle, \
                 such as a request's number together with the attempt",
            )),
            Some(Reused::Expired) => Err(Error::invalid(
                "keyed: the key has expired: expected all ranks to use it within `key_expiry` \
                 (ALLHANDS_KEY_EXPIRY) of the first",
            )),
        }
    }
}
