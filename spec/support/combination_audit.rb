# frozen_string_literal: true

# Accounts for one piece of work of spec/combinations_spec.rb, from the record of events and the dead set.
class CombinationAudit
  # `crashed` says whether a worker was killed, which may repeat any attempt.
  def initialize(kase, events, dead:, heard:, crashed:)
    @case = kase
    @events = events
    @dead = dead
    @heard = heard
    @crashed = crashed
  end

  # The promises that were broken.
  def faults
    { "its fate was #{fate}" => fates.include?(fate),
      "it ran to its end #{count("done")} times" => runs_allowed?,
      "it was started #{count("start")} times" => starts_allowed?,
      "perform got another argument" => @events.all? { _1["intact"] != false },
      "a replaced push ran" => @events.none? { _1["link"] == Combinations::REPLACED },
      "its key's order was #{steps}" => order_kept?,
      "an equal push was accepted" => count("twin").zero?,
      "its batch fired #{callbacks}" => callbacks_allowed?,
      "its tracker heard #{@heard}" => heard_allowed? }.reject { _2 }.keys
  end

  private

  def count(kind) = @events.count { _1["kind"] == kind }

  def steps = @events.map { _1["kind"] }.grep(/start|followed/)

  # A job's own push joins the back. So does the successor of one that a crash caught just after `retry_on`.
  def order_kept?
    return true unless @case.followed?
    return steps.include?("followed") if @case.ending == :pushes_itself || (@crashed && @case.active_job)

    steps.drop_while { _1 == "start" }.uniq == ["followed"]
  end

  def callbacks = @events.select { _1["batch"] }.map { _1["kind"] }

  def fate
    return :dead if @dead.any?
    return :ran if count("done").positive?

    count("start").positive? ? :discarded : :removed
  end

  def fates
    return [:removed] if Combinations::REMOVALS.include?(@case.ending)
    return [:dead] if @case.ending == :refused_once && @case.with?(:once) && !@crashed

    usual = { dies: :dead, runs_too_long: :dead, discarded: :discarded }.fetch(@case.ending, :ran)
    @crashed && @case.with?(:once) ? [usual, :dead] : [usual]
  end

  def runs = @case.ending == :pushes_itself ? 2 : 1

  def runs_allowed? = fate != :ran || @crashed || count("done") == runs

  def starts_allowed? = !@case.with?(:once) || !%i[succeeds refused_once].include?(@case.ending) || count("start") <= 1

  # A job's own push is no member of its batch, and a crash can bury that one alone.
  def own_end_unknown? = @crashed && @case.ending == :pushes_itself && fate == :dead

  def callbacks_allowed?
    return callbacks.empty? unless @case.with?(:batch)
    return callbacks.uniq == ["finish"] if @case.ending == :batch_cancelled
    return callbacks.include?("finish") if own_end_unknown?

    (@crashed ? callbacks.uniq : callbacks).sort == ["finish", fate == :ran ? "success" : "death"].sort
  end

  def heard_allowed?
    replaced = @case.replaces? ? 1 : 0
    !@case.with?(:tracked) || own_end_unknown? || @heard == (fate == :ran ? [replaced + 1, 0, 0] : [replaced, 1, 0])
  end
end
