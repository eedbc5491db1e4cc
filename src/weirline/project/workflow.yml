# Checks each pull request on the laptop stack, and comments with what it would do to the data.
# On a merge, syncs if only DAGs and dbt files changed, and deploys otherwise.
# It reads these repository variables:
#
#   WEIRLINE_SOURCE  where to install weirline from: git+https://...@COMMIT, or ./PATH.whl
#   AWS_ROLE_ARN     a role that trusts this repository by OIDC; until it is set, nothing deploys
#   AWS_PREVIEW_ROLE_ARN  the stack's output PreviewRoleArn; until it is set, nothing is previewed
#   AWS_REGION       the environment's region
#   WEIRLINE_ENV     the environment of weirline.toml to deliver to (default: dev)
name: weirline

on:
  pull_request:
  push:
    branches: [main]
  workflow_dispatch:

permissions:
  contents: read

env:
  WEIRLINE_SOURCE: ${{ vars.WEIRLINE_SOURCE || '__SOURCE__' }}
  # The DAGs that a pull request must pass, in order.
  DAGS: __DAGS__

jobs:
  check:
    if: github.event_name == 'pull_request'
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - name: Install weirline
        run: &install |
          # Never by its bare name: a package of that name in an index would be someone else's.
          case "$WEIRLINE_SOURCE" in
            *://* | ./*.whl) python -m pip install "$WEIRLINE_SOURCE" ;;
            *) echo "::error::Set the repository variable WEIRLINE_SOURCE to a URL or ./PATH.whl"
               exit 1 ;;
          esac
      - name: Run the DAGs on the laptop stack
        run: |
          weirline up
          weirline doctor
          for dag in $DAGS; do weirline run "$dag"; done
      - if: always()
        run: weirline down

  preview:
    # Never for a fork, whose code would run with the preview's credentials.
    if: >-
      github.event_name == 'pull_request' && vars.AWS_PREVIEW_ROLE_ARN != '' &&
      github.event.pull_request.head.repo.full_name == github.repository
    runs-on: ubuntu-latest
    timeout-minutes: 45
    concurrency:
      group: preview-${{ github.event.pull_request.number }}
      cancel-in-progress: true
    permissions:
      contents: read
      id-token: write
      pull-requests: write
    env:
      TARGET: ${{ vars.WEIRLINE_ENV || 'dev' }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - name: Install weirline
        run: *install
      - uses: aws-actions/configure-aws-credentials@v6
        with:
          role-to-assume: ${{ vars.AWS_PREVIEW_ROLE_ARN }}
          aws-region: ${{ vars.AWS_REGION }}
      - name: Preview
        run: weirline preview --env "$TARGET" --markdown > "$RUNNER_TEMP/preview.md"
      - name: Comment
        if: ${{ !cancelled() }}
        env:
          GITHUB_TOKEN: ${{ github.token }}
        run: python -P -m weirline.preview.github "$RUNNER_TEMP/preview.md"

  deliver:
    if: github.event_name != 'pull_request' && github.ref == 'refs/heads/main' && vars.AWS_ROLE_ARN != ''
    runs-on: ubuntu-latest
    timeout-minutes: 120
    concurrency: deliver
    permissions:
      actions: read
      contents: read
      id-token: write
    env:
      TARGET: ${{ vars.WEIRLINE_ENV || 'dev' }}
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - name: Install weirline
        run: *install
      - name: Choose between a sync and a deploy
        id: choose
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          # Compared with the last delivery that worked, so that a failed deploy is tried again.
          last=$(gh run list --workflow "$GITHUB_WORKFLOW" --branch main --event push \
            --status success --limit 1 --json headSha --jq '.[0].headSha // ""')
          how=deploy
          if [ "$GITHUB_EVENT_NAME" = push ] && [ -n "$last" ] &&
            git diff --quiet "$last" HEAD -- . ':!dags' ':!dbt' ':!*.md'; then
            how=sync
          fi
          echo "how=$how" >> "$GITHUB_OUTPUT"
      - uses: aws-actions/configure-aws-credentials@v6
        with:
          role-to-assume: ${{ vars.AWS_ROLE_ARN }}
          aws-region: ${{ vars.AWS_REGION }}
          role-duration-seconds: 7200
      - name: Sync
        if: steps.choose.outputs.how == 'sync'
        run: weirline sync --env "$TARGET"
      - name: Deploy
        if: steps.choose.outputs.how == 'deploy'
        run: |
          weirline doctor --env "$TARGET"
          cdk=$(python -c 'from weirline.local.tools import CDK_CLI; print(CDK_CLI)')
          npx --yes "aws-cdk@$cdk" deploy -c "env=$TARGET" --require-approval never
          weirline status --env "$TARGET" --wait 900
