//! Detects the setup and checks of Bundler projects that use RSpec or Rake.

use super::{Detected, Root};

const INSTALL: &str = "bundle check || { bundle config set --local path vendor/bundle && bundle install; }";

pub fn detect(root: &Root, found: &mut Detected) {
    let tests = if root.has("spec")
        && root.ending_in("_spec.rb").next().is_some()
        && !root.read("Rakefile").contains("TestTask")
    {
        "bundle exec rspec"
    } else if root.has("bin/rails") {
        "bundle exec rails test"
    } else if root.has("Rakefile")
        && root.paths.iter().any(|path| path.ends_with(".rb") && drover::paths::is_test(path))
    {
        "bundle exec rake test"
    } else {
        return;
    };
    if root.has("Gemfile") {
        // The lockfile also holds the gem's own version.
        found.add_setup(INSTALL, Some(&["Gemfile", "Gemfile.lock", "*.gemspec", "version.rb"]));
        found.add_tests(tests);
    }
}
