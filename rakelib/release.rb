# frozen_string_literal: true

require_relative "extension"

# A checkout of the last release, from git history.
class Release
  include Rake::FileUtilsExt

  COMMIT = "e239d8e"

  def initialize(root)
    @root = root
    @mark = File.join(root, COMMIT)
  end

  def build
    unless system("git", "cat-file", "-e", COMMIT, err: File::NULL)
      return warn("This clone lacks the commit #{COMMIT}, so what runs beside that release is skipped.")
    end

    unpack unless File.exist?(@mark)
    Extension.new(@root).build
  end

  private

  def unpack
    rm_rf @root
    mkdir_p @root
    sh "git", "archive", "--output", @mark, COMMIT
    sh "tar", "-x", "-f", @mark, "-C", @root
  end
end
