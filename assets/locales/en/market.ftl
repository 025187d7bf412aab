# Marketplaces and their catalogues.
market-plugins = { $count ->
    [one] { $count } plugin
   *[other] { $count } plugins
}
market-added = Added the marketplace { $name }, with { $plugins }
market-updated = Updated the marketplace { $name }, with { $plugins }
market-none = no marketplace has been added; `package marketplace add OWNER/REPO` adds one
market-from-claude-code = { $size } (Claude Code)
market-peer-label = { $name }, with { $count ->
    [one] { $count } plugin
   *[other] { $count } plugins
}
market-hidden-by-own = a marketplace of your own has the same name
market-no-source = give a git address, OWNER/REPO or a folder
market-no-catalogue = { $source } is no marketplace: it has no .claude-plugin/marketplace.json
market-too-many-entries = a catalogue has at most { $count } plugins
market-no-such-marketplace = there is no marketplace `{ $name }`{ $hint }
market-no-such-plugin = the marketplace lists no plugin `{ $name }`{ $hint }
market-name-taken = the marketplace { $name } is already added, from { $source }; remove that first
market-read-only = { $name } is Claude Code's, and is only read here; add { $source } for a copy of your own
market-unsupported-marketplace = marketplaces of the kind `{ $kind }` are not supported; add its git address or its folder
market-unsupported-source = sources of the kind `{ $kind }` are not supported, only folders, `github`, `url` and `git-subdir`
market-bad-field = the catalogue's `{ $key }` is refused: { $value }
market-file-url = only a marketplace that was added as a folder may name { $url }
market-not-a-path = the catalogue's `{ $key }` has something other than a path, which is left out

# Fetching.
market-cannot-fetch = cannot fetch { $source }
market-wrong-commit = the repository gave the commit { $commit }, not the pinned one
market-stopped = the fetch was stopped
market-not-reviewed = { $name } is not the plugin that was fetched last; fetch it again
market-busy-fetching = fetching { $name }
market-busy-changing = changing the plugins

# The review before an install.
market-review-title = Install { $name }?
market-review-from = from { $location }
market-review-commit = at commit { $commit }
market-review-digest = with the digest { $digest }
market-review-listed = listed as { $name } by { $source }
market-review-current = This is the version that is installed.
market-review-changes = Changes since the installed { $revision }:
market-review-moved = ! it used to come from { $old }
market-review-script-list = scripts: { $paths }
market-review-other-files = { $count ->
    [0] no other file is new or changed
    [one] { $count } other file is new or changed
   *[other] { $count } other files are new or changed
}
market-review-server-settings = gives the server { $name }: { $settings }
market-review-scripts = Its commands and skills can run these scripts:
market-review-adds = It would add:
market-review-more = There was more that it would run. Read on, then press y again

# The screen.
market-title = Marketplaces
market-title-all = Plugins of all marketplaces
market-empty = No marketplace yet. Press a to add one: a git address, a folder, or GitHub's OWNER/REPO, such as anthropics/claude-plugins-official.
market-no-plugins = No plugin is listed. /marketplace shows the marketplaces, and adds one.
market-prompt-source = Address, OWNER/REPO or folder:
market-prompt-fetching = Fetching
market-confirm-remove = Press x again to remove it. Its installed plugins stay
market-confirm-uninstall = Press x again to uninstall it
market-hint-browse = browse
market-hint-search-all = search all
market-hint-update = update
market-hint-remove = remove
market-hint-review = see what it would run
market-hint-install = install
market-hint-uninstall = uninstall
market-hint-marketplaces = marketplaces
market-state-installed = installed
market-state-outdated = update available
market-state-refused = cannot be installed
