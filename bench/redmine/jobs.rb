# frozen_string_literal: true

# Redmine's own jobs send mail. These put its slow requests into jobs too, and add a webhook.

require "net/http"

class WebhookJob < ApplicationJob
  def perform(issue)
    body = issue.as_json.merge(%i[project status author].index_with { issue.public_send(_1).name }).to_json
    Net::HTTP.new("127.0.0.1", ENV.fetch("HOOK_PORT"), nil).post("/", body, "Content-Type" => "application/json").value
  end
end

class SearchJob < ApplicationJob
  def perform(user, project, word)
    User.current = user
    search = Redmine::Search::Fetcher.new(word, user, Redmine::Search.available_search_types, project, all_words: true)
    search.results(0, 50).map { [_1.event_title, _1.event_description] }
  end
end

class ExportJob < ApplicationJob
  COLUMNS = %i[tracker status priority subject assigned_to updated_on].freeze

  def perform(user, project, format)
    User.current = user
    query = IssueQuery.new(name: "export", project:, column_names: COLUMNS)
    if format == "pdf"
      view.issues_to_pdf(query.issues(limit: 50), project, query)
    else
      query.column_names = COLUMNS + %i[author start_date done_ratio description]
      view.query_to_csv(query.issues(limit: 500), query)
    end
  end

  private

  def view = IssuesController.new.tap { _1.request = ActionDispatch::Request.new(Rack::MockRequest.env_for("/")) }.view_context
end
