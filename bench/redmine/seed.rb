# frozen_string_literal: true

# Fills an empty database, and writes the payloads that the app pushes for its rows to the file that is named.

require_relative "app"

Redmine::DefaultData::Loader.load("en")
Setting.text_formatting = "textile"
Setting.notified_events = []

random = Random.new(1)
vocabulary = Rails.root.join("config/locales/en.yml").read.scan(/\b[a-z]{4,}\b/).uniq
words = ->(count) { vocabulary.sample(count, random:).join(" ") }
text = lambda do
  paragraphs = Array.new(random.rand(1..3)) { "#{words[random.rand(20..60)]}, as in ##{random.rand(1..3000)}: *#{words[2]}*." }
  [*paragraphs, (Array.new(4) { "* #{words[6]}" }.join("\n") if random.rand < 0.4)].join("\n\n")
end

users = Array.new(40) do |number|
  User.create!(login: "user#{number}", firstname: words[1], lastname: words[1], mail: "user#{number}@example.test",
               language: %w[en de en fr][number % 4], mail_notification: (number % 5).zero? ? "all" : "only_my_events")
end
kinds = { tracker_id: Tracker.ids, status_id: IssueStatus.where(is_closed: false).ids, priority_id: IssuePriority.ids }
teams = Array.new(6) do |number|
  project = Project.create!(name: "Project #{number}", identifier: "project-#{number}")
  team = users.sample(12, random:).each { Member.create!(project:, principal: _1, roles: [Role.givable.second]) }
  choices = kinds.merge(author_id: team.map(&:id), assigned_to_id: team.map(&:id))
  ids = Array.new(600) { (number * 600) + _1 + 1 }
  Issue.insert_all!(ids.map do |id|
    { id:, root_id: id, lft: 1, rgt: 2, project_id: project.id, subject: words[7], description: text.call,
      **choices.transform_values { _1.sample(random:) } }
  end)
  Journal.insert_all!(ids.map { { journalized_type: "Issue", journalized_id: _1, user_id: team.sample(random:).id, notes: text.call } })
  team.first(2).product([project])
end.flatten(1)
Issue.connection.execute("ANALYZE")

Setting.notified_events = %w[issue_added issue_updated]
issues = Issue.find((1..3600).to_a.sample(300, random:))
pushes = {
  mail: -> { issues.each { (_1.id % 3).zero? ? Mailer.deliver_issue_add(_1) : Mailer.deliver_issue_edit(_1.journals.first) } },
  webhook: -> { issues.each { WebhookJob.perform_later(_1) } },
  search: -> { teams.each { SearchJob.perform_later(*_1, words[1]) } },
  csv: -> { teams.each { ExportJob.perform_later(*_1, "csv") } },
  pdf: -> { teams.each { ExportJob.perform_later(*_1, "pdf") } }
}
payloads = pushes.transform_values do |push|
  push.call
  Sidekiq::Queue.all.flat_map { |queue| queue.map(&:item).tap { queue.clear } }.shuffle(random:)
end
File.write(ARGV.fetch(0), JSON.generate(payloads))
