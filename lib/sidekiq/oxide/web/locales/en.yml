# The Oxide tab's own strings. It uses Sidekiq's wherever there is one.
# All extensions share one set of keys, hence the prefix. A key that ends in _one is for a count of 1, and one that
# ends in _help explains a term. Sidekiq 8 reads this file line by line: keep each string on one, and leave none blank.
en:
  # Every page
  OxideAgo: "%{time} ago"
  OxideIn: in %{time}
  OxideNow: now
  OxideNever: never
  OxideUnknown: unknown
  OxideNoMatch: Nothing matches the filter.
  OxideRange: "%{first} to %{last} of %{total}"
  OxideFirst: First
  OxidePrevious: Previous
  OxideNext: Next
  OxideLast: Last
  OxideShow: Show
  OxideUnusable: That request cannot be used
  OxideWrongField: Its “%{name}” is missing or wrong, so nothing was changed. Load the page again, and use its buttons.
  OxideRefused: Not allowed
  OxideRefusedAction: You may not do that. Nothing was changed.
  OxideNoRedis: Redis did not answer
  OxideRedisFailed: It may be down, busy or out of reach (%{error}).
  OxideTryAgain: Load this page again in a moment.
  OxideMayBePartlyDone: The action may have been done, in whole or in part. Look before you repeat it.
  # Audit
  OxideAudit: Audit
  OxideNoActions: Nothing has been done with the Web UI or the command.
  OxideAction: Action
  OxideSubject: Subject
  OxideChanged: Changed
  OxideChanged_help: how many jobs, queues, classes, entries or processes.
  OxideWho: Who
  OxideViaWeb: Web UI, from %{from}
  OxideViaCommand: Command, on %{from}
  OxideStoppedBy: Cut short by %{error}
  # Processes
  OxideNoProcesses: No process is running sidekiq-oxide.
  OxideAlive: Alive
  OxideDead: Dead
  OxideHoldsJobs: Holds %{count} jobs until it is recovered
  OxideHoldsJobs_one: Holds 1 job until it is recovered
  OxideFetchedJobs: The jobs that it has fetched and not finished. Once it is dead, a live worker or a monitor recovers them.
  OxideHoldsNoJobs: "%{process} holds no jobs now. They have ended, or have been recovered."
  OxideWillBeBuried: It had started, and must not start twice, so a recovery leaves it dead.
  OxideWithoutGem: Runs without sidekiq-oxide
  OxideLeaseAge: Lease age
  OxideLeaseAge_help: the time since the process last told Redis that it is alive. Once its lease runs out, it counts as dead.
  OxideRunning: Running
  OxideBuffered: Buffered
  OxideBuffered_help: jobs that the process has fetched and not yet started.
  # Recoveries
  OxideIncidents: Recoveries and poison pills
  OxideNoIncidents: None in the last seven days.
  OxideKind: Kind
  OxideRecovery: Recovery
  OxideRecovery_help: a process died, and its jobs went back to their queues. A poison pill, or a job that must not start twice, goes on to the dead set.
  OxideWentBack: Went back to its queue
  OxideNotRerun: It had started, and must not start twice
  OxideNowDead: "%{count} are dead"
  OxideNowDead_one: 1 is dead
  OxideRecovered: "%{count} jobs from %{process}"
  OxideRecovered_one: 1 job from %{process}
  OxideNoSuchRecovery: That recovery is no longer recorded.
  OxideNoJobsRecorded: No job is recorded.
  OxideUnlisted: "%{count} more jobs were recovered, and are not recorded."
  OxideUnlisted_one: 1 more job was recovered, and is not recorded.
  OxideAge: Age
  OxideAge_help: the time from the job's being queued until the recovery.
  OxidePill: Poison pill
  OxidePill_help: a job that was interrupted too often, perhaps because it kills its process. It is not run again.
  OxidePillNotKept: Discarded, as its options ask
  # Queues
  OxideNoQueues: There are no queues yet.
  OxideLatency_help: how long the oldest job has waited.
  OxideBacklog: Recent backlog
  OxideBacklog_help: the queue's size over time. Each chart has its own scale.
  OxideChart: At most %{count} jobs in the last %{time}
  OxideChart_one: At most 1 job in the last %{time}
  OxideNoCharts: Charts of the backlog appear once a process serves metrics.
  OxideNowPaused: Paused %{name}. Running jobs finish, and pushes go on.
  OxideAlreadyPaused: "%{name} was already paused."
  OxideNowResumed: Unpaused %{name}.
  OxideNotPaused: "%{name} was not paused."
  OxideQueuePauseIgnored: "%{name} is paused, but %{count} workers without this gem's fetch still take its jobs:"
  OxideQueuePauseIgnored_one: "%{name} is paused, but a worker without this gem's fetch still takes its jobs:"
  # Paused classes
  OxidePausedClasses: Paused classes
  OxideNoPausedClasses: None. Pausing a class holds its jobs back while their queues go on.
  OxidePauseClass: Pause class
  OxideUnpauseClass: Unpause class
  OxidePauseDelivery: Pause delivery job
  OxideUnpauseDelivery: Unpause delivery job
  OxideHeld: Held
  OxideHeld_help: jobs that workers have set aside. Unpausing returns them to the front of their queues.
  OxideClassNowPaused: Paused %{name}. Running jobs finish, and the others are held.
  OxideUnknownClass: No class %{name} is known here, and no recent job has that name. Check its spelling.
  OxideMailerGoesOn: If %{name} is a mailer, its mail goes on. Pause the job that delivers it, which is usually ActionMailer::MailDeliveryJob.
  OxideNotAClass: “%{name}” is not the name of a class, such as Billing::ChargeJob.
  OxideCannotPause: "Could not pause %{name}: %{problem}."
  OxideClassPauseIgnored: "%{count} workers lack this gem's fetch, and still run paused classes:"
  OxideClassPauseIgnored_one: "A worker lacks this gem's fetch, and still runs paused classes:"
  # Running jobs
  OxideRunningJobs: Running jobs
  OxideNoRunningJobs: No job is running.
  OxideUnanswered: "%{count} workers did not answer, so their jobs are not listed:"
  OxideUnanswered_one: "A worker did not answer, so its jobs are not listed:"
  OxideStuck: Stuck
  OxideStuck_help: it has run for longer than the stuck_after setting.
  OxideTimedOut: Timed out
  OxideTimedOut_help: it has passed its max_runtime, and is being stopped.
  OxideCancelled: Cancelled
  OxideCancelled_help: it has been told to stop, and has not yet done so.
  OxideHung: Hung
  OxideHung_help: every attempt to stop it has failed.
  OxideNeedsRestart: Its worker needs a restart
  OxideHoldsGVL: Keeps its process's other threads from running
  OxideBacktrace: Backtrace
  OxideNoBacktrace: There is no backtrace, since Ruby did not answer in time. Native code may be holding its lock.
  OxideNotRunning: Job %{jid} is no longer running.
  OxideNotFoundRunning: Job %{jid} is not running on any worker that answered.
  OxideCancel: Cancel job
  OxideAskCancel: Cancel this job?
  OxideCancelConsequence: It is stopped, perhaps in the middle of its work, and is not retried. Its batch counts it as failed.
  OxideCancelHungConsequence: It cannot be stopped, and goes on until its worker is restarted. Once cancelled, it does not run again after that.
  OxideCannotStop: Job %{jid} is cancelled, but does not stop. Its worker, %{process}, needs a restart.
  OxideToldToStop: Job %{jid} has been told to stop.
  OxideCancelledElsewhere: Job %{jid} was waiting to run, and is cancelled.
  OxideCancelUnconfirmed: A worker has job %{jid}, and did not say that it is running. It will not start from now on.
  OxideNothingToCancel: Job %{jid} was not found, so it has probably ended.
  OxideCannotCancel: A job with an id such as %{jid} cannot be cancelled.
  # Failures
  OxideNoFailures: No job is waiting for a retry, and none is dead.
  OxideRetries_help: jobs that will run again by themselves.
  OxideDead_help: jobs that will not.
  OxideFirstFailed: First failed
  OxideLastFailed: Last failed
  OxideLatestJob: The latest job
  OxideAllJobs: All jobs
  OxideJobsAndMessages: All jobs, with other messages
  OxideMatchingJobs: "%{count} jobs match"
  OxideMatchingJobs_one: 1 job matches
  OxideAndHeld: and %{count} held
  OxideDetails: Details
  OxideOtherMessages: "%{count} more jobs have other messages."
  OxideOtherMessages_one: 1 more job has another message.
  OxideLatestOf: These are the latest %{count} of %{total}.
  OxideUngrouped: There are too many groups. %{count} more jobs are in none of these.
  OxideUngrouped_one: There are too many groups. 1 more job is in none of these.
  OxideDiscard: Discard
  OxideAskRetry: Retry %{count} jobs now?
  OxideAskRetry_one: Retry 1 job now?
  OxideRetryConsequence: The jobs go back to their queues at once.
  OxideAskDiscard: Discard %{count} jobs?
  OxideAskDiscard_one: Discard 1 job?
  OxideDiscardConsequence: The jobs are deleted, and cannot be brought back. One that is running again by then is cancelled.
  OxideLaterFailuresStay: Only the jobs that are counted here are touched.
  OxideGroupEmpty: No job is left in that group.
  OxideQuestionExpired: That question is too old, so nothing was changed. Choose the group again.
  OxideStillBusy: An earlier click is still at work on those jobs, or was cut short. See what is left here.
  OxideRetried: Retried %{count} jobs.
  OxideRetried_one: Retried 1 job.
  OxideDiscarded: Discarded %{count} jobs.
  OxideDiscarded_one: Discarded 1 job.
  OxideKept: "%{count} jobs could not be pushed, and stay. For one of them: %{problem}"
  OxideKept_one: "1 job could not be pushed, and stays: %{problem}"
  OxideDropped: Client middleware stopped %{count} jobs, which are gone.
  OxideDropped_one: Client middleware stopped 1 job, which is gone.
  OxideClaimed: "%{count} jobs stay, because another process is about to push them."
  OxideClaimed_one: 1 job stays, because another process is about to push it.
  OxideHeldByPause: "%{count} jobs are held, because their class or queue is paused. They run once it is unpaused."
  OxideHeldByPause_one: 1 job is held, because its class or queue is paused. It runs once that is unpaused.
  OxideWereRunning: Workers had %{count} of them, and have been told to stop.
  OxideNotFound: "%{count} jobs had succeeded or been removed since they were counted."
  OxideNotFound_one: 1 job had succeeded or been removed since it was counted.
  OxideUnderway: "%{count} jobs were on their way to run already."
  OxideUnderway_one: 1 job was on its way to run already.
  OxideOutOfTime: This request had time for %{done} of %{count} jobs. Repeat it for the rest.
  # Batches
  OxideBatches: Batches
  OxideBatch: Batch
  OxideOpenBatches: Unfinished (%{count})
  OxideDeadBatches: With a dead job (%{count})
  OxideCallbackBatches: With a failing callback (%{count})
  OxideFindBatch: Find by id, description or tag
  OxideAllBatches: Back to the lists
  OxideCallbackRetrying: A callback is retrying
  OxideCallbackDead: A callback is dead
  OxideFailuresBelow: "%{count} jobs have failed in its children."
  OxideFailuresBelow_one: 1 job has failed in its children.
  OxideCancelBatch: Cancel batch
  OxideAskCancelBatch: Cancel this batch?
  OxideCancelBatchConsequence: Its jobs and its children's are removed, and those that are running are stopped. It then calls back that it has finished, and can never succeed.
  OxideBatchCancelled: Batch %{bid} is cancelled.
  OxideTooLateToCancel: Batch %{bid} has succeeded already, so nothing was cancelled.
  OxideSettleSucceeded: Settle as succeeded
  OxideSettleDead: Settle as dead
  OxideAskSettle: Stop waiting for this batch's missing jobs?
  OxideSettleSucceededConsequence: Its jobs that are nowhere in Redis, as after a worker without sidekiq-oxide has run them, count as succeeded. That may bring its success callbacks. Jobs that still wait or run are left alone.
  OxideSettleDeadConsequence: Its jobs that are nowhere in Redis count as dead, so it finishes without success. Jobs that still wait or run are left alone.
  OxideSettled: Settled %{count} missing jobs.
  OxideSettled_one: Settled 1 missing job.
  OxideNothingToSettle: No job is missing. Each that the batch waits for is still in Redis.
  OxideNoBatches: There are no such batches now.
  OxideNoSuchBatch: There is no batch %{bid}. It may have expired, or been deleted.
  OxideInProgress: In progress
  OxideRetrying: Retrying
  OxideHasDeadJob: Has a dead job
  OxideSucceeded: Succeeded
  OxideInvalidated: Invalidated
  OxideProgress: Progress
  OxideProgress_help: of the batch's jobs and its children's. Red is for those that have failed.
  OxideJobsSucceeded: "%{done} of %{count} jobs succeeded"
  OxideJobsSucceeded_one: "%{done} of 1 job succeeded"
  OxideDescription: Description
  OxidePending: Not yet succeeded
  OxideTags: Tags
  OxideParent: Parent
  OxideCompleteAt: Every job had run
  OxideDeathAt: First death
  OxideSuccessAt: Succeeded
  OxideFinishAt: Finished
  OxideExpiresAt: Expires
  OxideOverdueAt: Overdue
  OxideChildren: Children
  OxideChildren_help: batches inside this one, for which it waits.
  OxideChildCount: It has had %{count} children. Those that have succeeded are not listed.
  OxideChildCount_one: It has had 1 child, which is listed until it has succeeded.
  OxideNoOpenChildren: None is left.
  OxideFailedJobs: Failed jobs
  OxideFailedCallbacks: Failed callbacks
  OxideNoFailedJobs: None of its own jobs is failing.
  OxideNotInRetrySet: Not found among the retries. It may be queued or running again.
  OxideNotInDeadSet: Not found among the dead jobs. It may have been discarded, deleted or retried.
  # Limits
  OxideLimits: Limits
  OxideLimit: Limit
  OxideNoLimits: No job is running or waiting under a limit.
  OxideUse: Use
  OxideConcurrencyUse: "%{taken} of %{slots} at once"
  OxideRateUse: "%{taken} of %{slots} per %{time}"
  OxideOfBusiestKey: for its busiest key, %{key}
  OxideHeldBack: Held back
  OxideHeldBack_help: jobs that wait because this limit is full. More workers would not help them.
  OxideBusiestKeys: Busiest keys
  OxideKey: Key
  OxideKey_help: "what the key block returned. An encrypted job's key is shown as a digest, which begins with #."
  OxideNilKey: (nil)
  OxideWaitingKeys: Ordered keys that wait for their head
  OxideHead: Head
  OxideHead_help: the key's first job. The others wait until it has ended.
  OxideKeyStopped: Stopped
  OxideKeyStopped_help: the head has died, and its class asks that the key wait until someone retries or skips it.
  OxideStoppedKeys: "%{count} ordered keys are stopped, because their heads have died."
  OxideStoppedKeys_one: 1 ordered key is stopped, because its head has died.
  OxideHeadAway: Runs later
  OxideHeadDue: On its way
  OxideSkipHead: Skip
  OxideSkipHead_help: lets the key go on. The head stays where it is, and goes last if it comes again.
  OxideFirstHeads: These are the first %{count} of %{total} keys, of which %{stopped} are stopped.
  OxideHeadSkipped: The key goes on without job %{id}.
  OxideHeadQueued: Job %{id} is queued, and is still first of its key.
  OxideNoLongerHead: The key no longer waits for job %{id}.
  OxideHeadNotFound: Job %{id} is not among the retries, the scheduled jobs or the dead.
  OxideUnsorted: "%{count} jobs of the queue %{queue} are not yet sorted by key, and are not counted here. Workers sort them as they get to them."
  OxideUnsorted_one: 1 job of the queue %{queue} is not yet sorted by key, and is not counted here.
  OxideWaiting: Waiting
  OxideWaiting_help: the key's jobs that wait, for this limit, another one or a thread.
  OxideSampledKeys: There are many keys. The waiting jobs below are those of %{count} keys, drawn at random.
  OxideFairShares: Fair shares
  OxideFairShares_help: the keys of sidekiq_fair take turns at a queue's threads.
  # Costs
  OxideCosts: Costs
  OxideNoCosts: No worker has reported a job in the last hour.
  OxideCostsSpan: The jobs that ended in the last %{time}, on all workers. By default each reports every 30 seconds.
  OxideRankBy: Rank by
  OxideShare: Share
  OxideShare_help: the class's part of the total by which the table is ranked.
  OxideTime_help: how long its jobs held a thread.
  OxideCPU: CPU
  OxideCPU_help: how much of that they computed. For the rest they waited.
  OxideRuns: Runs
  OxidePerRun: "%{amount} a run"
  OxideObjects: Objects
  OxideObjects_help: the Ruby objects that they allocated.
  OxideMemoryGrowth: Memory growth
  OxideMemoryGrowth_help: the resident memory that they added to their processes. Only Linux tells this.
  # Cron
  OxideCron: Cron
  OxideNoCron: No process has any cron entries.
  OxideSchedule: Schedule
  OxideLastRun: Last run
  OxideNextRun: Next run
  OxideOnTime: On time
  OxideOverdue: Overdue by %{time}
  OxideDisabled: Disabled
  OxideRunNow: Run now
  OxideDisabledByStatus: Its own status disables it.
  OxideAddedAtRunTime: Added at run time.
  OxideNoPoller: No poller
  OxideNoPoller_help: no live process has this entry, so nothing pushes its jobs. If that is meant, disable it.
  OxideFailing: Failing
  OxideRunWaiting: A run is waiting
  OxideEnable: Enable
  OxideDisable: Disable
  OxideNoSuchEntry: There is no cron entry %{name}.
  OxideRunRequested: Asked for one run of %{name}.
  OxideRunAlreadyWaiting: A run of %{name} is waiting already, so no other is added.
  OxideRunAlreadyDone: "%{name} has just been run, so it is not run again."
  OxideAwaitsPoller: No poller is alive, so it waits until one starts.
  OxideAskDisable: Disable %{name}?
  OxideDisableConsequence: It stays disabled through deploys. Runs that are not yet pushed are dropped, and none is caught up later.
  OxideNowDisabled: Disabled %{name}.
  OxideAlreadyDisabled: "%{name} was already disabled."
  OxideRunsDropped: Dropped %{count} runs that were not yet pushed.
  OxideRunsDropped_one: Dropped 1 run that was not yet pushed.
  OxideNowEnabled: Enabled %{name}.
  OxideAlreadyEnabled: "%{name} was not disabled."
  OxideStaysDisabled: "%{name} stays disabled by its own status. Change that where the entry is defined."
  OxideFind: Find
  OxideFindJobs: Find jobs
  OxideFindHelp: "Type a jid, a class, a tag, a key or a whole argument. To narrow it down, add any of"
  OxideBadSearch: "That cannot be searched for:"
  OxideNoJobFound: No job matches.
  OxideMoreJobsMatch: More than %{count} jobs match, and only the first are listed.
  OxideNoHistory: The history setting is off, so a job cannot be found once it has ended.
  OxideHistoryMissed: The history has missed some jobs, last at %{time}, as it does when a long queue is cleared.
  OxideJobUnknown: No job with this id is known.
  OxideJobTooOld: This job has ended, and is too old for the history to have it.
  OxideJobGone: This job is nowhere in Redis, and its end was not recorded. Its queue or set may have been cleared.
  OxideJobBatch: Batch
  OxideJobTrace: Trace
  OxideJobEntry: Sidekiq's page for it
  OxideJobTwin: Its work was left to
  OxideAttempts: Attempts
  OxideOutcome: Outcome
  OxideCancelFound: Cancel these jobs
  OxideAskCancelJobs: Cancel %{count} jobs?
  OxideAskCancelJobs_one: Cancel 1 job?
  OxideCancelJobsConsequence: A job that waits is removed, and one that is running is stopped. Neither is retried or kept.
  OxideLaterJobsStay: Jobs that are pushed from now on stay.
  OxideNoneToCancel: No job that waits or runs matches.
  OxideCancelledJobs: Cancelled %{count} jobs.
  OxideCancelledJobs_one: Cancelled 1 job.
  OxideCancelOutOfTime: Time ran out after %{count} jobs. Cancel again for the rest.
