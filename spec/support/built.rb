# frozen_string_literal: true

# What only some specs need, so that it is compiled only when one of those runs.
module Built
  ROOT = File.expand_path("../..", __dir__)

  @tasks = Set.new

  class << self
    # The folder of the last release.
    def release = path("tmp/released", "build_released")

    def tool(name) = path("target/debug/examples/#{name}", "build_tools")

    private

    # PREBUILT says that the script which started this process has built everything.
    def path(name, task)
      needed = !ENV["PREBUILT"] && @tasks.add?(task)
      system({ "PROFILE" => "dev" }, "rake", "--silent", task, chdir: ROOT, exception: true) if needed
      File.join(ROOT, name)
    end
  end
end
