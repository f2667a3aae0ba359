//! Making a communicator for a new team.

use std::sync::Arc;

use allhands_algorithms::{Barrier, Call, CallKind, Chain, Name, Signature, Stage, Team};
use allhands_transports::{ContextId, Group, Scope};
use scopeguard::ScopeGuard;

use super::{Roster, selection};
use crate::communicator::{Home, Limit};
use crate::engine::Engine;
use crate::{Collective, Communicator, Config, Result};

/// All of a communicator but its chain.
pub(crate) struct Founding {
    pub(crate) team: Team,
    pub(crate) context: ContextId,
    pub(crate) roster: Arc<Roster>,
    pub(crate) engine: Arc<Engine>,
    pub(crate) limit: Limit,
}

/// The subject of the vote on a chain.
const CHAIN: &str = "chain";

fn channel_context(context: ContextId, subject: &str) -> ContextId {
    context.child(("vote", subject))
}

impl Founding {
    /// An order of calls with no chain, on which the members vote about `subject`.
    pub(crate) fn channel(&self, subject: &str) -> Result<Communicator> {
        self.with_chain(channel_context(self.context, subject), Vec::new())
    }

    /// Selects the chain. With only built-in components, that takes no messages.
    pub(crate) async fn open(self, preferred: Option<&'static str>) -> Result<Communicator> {
        let chain = if self.roster.needs_votes() {
            let vote =
                self.channel(CHAIN)?.collective(Signature::new(CallKind::Connect), async |ctx| {
                    selection::by_vote(ctx, &self.roster, preferred).await
                });
            vote.await?
        } else {
            selection::unopposed(&self.roster, &self.team, preferred)
        };
        for Stage { name, priority, .. } in &chain {
            tracing::debug!(target: "allhands", component = name, priority, ranks = self.team.size(), "chosen");
        }
        self.with_chain(self.context, chain).inspect(|opened| opened.scope.leave_on_drop())
    }

    fn with_chain(&self, context: ContextId, chain: Vec<Stage>) -> Result<Communicator> {
        let (team, roster, engine) = (self.team.clone(), self.roster.clone(), self.engine.clone());
        let home = Arc::new(Home { team, chain: Chain::new(chain), roster, engine });
        Communicator::open_derived(home, context, self.limit)
    }
}

impl Communicator {
    /// Selects components among the members of `team`, all of whom call this with the same fresh
    /// `context`, and opens their communicator with this one's limit. It may send nothing, so it
    /// does not show that the other members have come.
    pub(crate) fn derive(
        &self,
        team: Team,
        context: ContextId,
    ) -> impl Future<Output = Result<Self>> + Send + use<> {
        self.founding(team, context).open(None)
    }

    /// Gives up a `context` that this rank was to [`derive`](Self::derive), so that the members who
    /// wait for it there, or in the vote before, are cancelled.
    pub(crate) fn renounce(&self, context: ContextId) {
        for context in [context, channel_context(context, CHAIN)] {
            // Closing is what tells them, and one that cannot be opened has been closed already.
            drop(Scope::open(self.engine().shared.clone(), context, Group::all(0), ()));
        }
    }

    fn founding(&self, team: Team, context: ContextId) -> Founding {
        let Home { roster, engine, .. } = &**self.home();
        Founding {
            team,
            context,
            roster: roster.clone(),
            engine: engine.clone(),
            limit: self.limit,
        }
    }

    /// Makes a communicator of the same ranks whose calls try the named
    /// [component](crate::component) first, whatever its priority. If that component declines, or
    /// the settings leave it out, the chain is the ordinary one.
    ///
    /// ```
    /// # #[tokio::main] async fn main() { allhands::testing::run(3, |world| async move {
    /// let plain = world.preferring("basic").await?;
    /// assert_eq!(plain.chain()[0].name, "basic");
    /// # Ok::<_, allhands::Error>(()) }).await.into_iter().for_each(Result::unwrap); }
    /// ```
    ///
    /// # Errors
    /// Those of any [`Collective`], and [`InvalidArgument`](crate::Error::InvalidArgument) if this
    /// rank has no such component.
    pub fn preferring(&self, component: &str) -> Collective<'static, Self> {
        let name = self.home().roster.find(component);
        let signature = Signature::new(CallKind::Dup);
        let call =
            self.begin(name.as_ref().map_or(signature, |name| signature.operator(Name::new(name))));
        let context = call.child_context();
        let unopened = scopeguard::guard(self.clone(), move |parent| parent.renounce(context));
        Collective::new(call.run(async move |ctx| {
            let name = name?;
            // Ranks that prefer different components find out here.
            ctx.run(Call::Barrier(Barrier)).await?;
            let opened = unopened.founding(ctx.team().clone(), context).open(Some(name)).await?;
            ScopeGuard::into_inner(unopened);
            Ok(opened)
        }))
    }

    /// The modules that a call is offered to, in order. All ranks have the same chain.
    pub fn chain(&self) -> &[Stage] {
        &self.home().chain.stages
    }

    /// The members, with their hosts and the kind of link between them.
    pub fn team(&self) -> &Team {
        &self.home().team
    }
}

impl Config {
    /// The chain that a communicator of `team` would get if all of its ranks had this configuration.
    /// Its modules are not enabled, so they are good only for [`plan`](super::Next::plan).
    ///
    /// # Errors
    /// [`InvalidArgument`](crate::Error::InvalidArgument) if a setting is malformed.
    pub fn preview_chain(&self, team: &Team) -> Result<Vec<Stage>> {
        Ok(selection::unopposed(&Roster::new(&self.resolve()?)?, team, None))
    }
}
