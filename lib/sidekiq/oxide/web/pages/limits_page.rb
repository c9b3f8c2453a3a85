# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Web
      module Pages
        class LimitsPage < Page
          # `semaphores` has the busiest one of each rule: a rate and a concurrency can share a name.
          Row = Data.define(:name, :waiting, :latency, :running, :semaphores)
          MOST_HEADS = 1000

          private

          def template = :limits

          def reader = @reader ||= Readers::LimitReader.new

          def limits = @limits ||= page_of("limits", filtered(all_limits, &:name).sort_by { [-_1.waiting, _1.name] })

          def all_limits
            census = status["limits"].to_h { [_1["name"], _1] }
            in_use = reader.semaphores.group_by(&:name)
            (census.keys | in_use.keys).map { row(_1, census.fetch(_1, {}), in_use.fetch(_1, [])) }
          end

          def row(name, census, semaphores)
            rules = semaphores.group_by(&:limit_id).sort.map(&:last)
            running = rules.map { |of_rule| of_rule.sum(&:running) }.max
            Row.new(name, census.fetch("waiting", 0), census["latency"], running, rules.map(&:first))
          end

          def keys
            @keys ||= page_of("keys", filtered(reader.semaphores.select(&:key)) { "#{_1.name} #{reader.text_of(_1)}" })
          end

          def shares = page_of("shares", filtered(reader.shares) { "#{_1.queue} #{reader.text_of(_1)}" })

          def key_name(row) = row.key == Limits::KeyText::NONE ? t("OxideNilKey") : identifier(reader.text_of(row))

          def heads = @heads ||= Limits::Order::WaitingKey.list(0, MOST_HEADS)

          def waiting_keys = page_of("heads", filtered(heads.keys) { "#{_1.limit} #{_1.key} #{_1.id}" })

          def head_state(waiting)
            return label("danger", "OxideKeyStopped") if waiting.stopped?

            waiting.state == "away" ? label("warning", "OxideHeadAway") : label("warning", "OxideHeadDue")
          end

          def uses = @uses ||= reader.uses(limits.rows.flat_map(&:semaphores) | keys.rows)

          def use_meter(semaphore)
            taken, slots = uses[semaphore].to_h.values_at(:taken, :slots)
            # As for a fetch, a limit whose size nobody states has one slot.
            slots ||= 1
            time = Core::Readable.duration(semaphore.period) if semaphore.period
            text = time ? t("OxideRateUse", taken:, slots:, time:) : t("OxideConcurrencyUse", taken:, slots:)
            render :meter, total: slots, parts: { (taken < slots ? "success" : "warning") => taken }, text:
          end
        end
      end
    end
  end
end
