<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="comfy-test" tests="7" failures="0" errors="0" skipped="0" time="0.03">
  <testsuite name="sound on linux-cpu" timestamp="2026-12-31T15:15:16+00:00" tests="7" failures="0" errors="0" skipped="0" time="0.03">
    <properties>
      <property name="verdict" value="passed" />
      <property name="nodes" value="0 of 0 nodes ran" />
      <property name="commit" value="02518ee0254edccaf219a1cb139b234394c71c55" />
    </properties>
    <testcase classname="linux-cpu.levels" name="syntax" time="0.0" />
    <testcase classname="linux-cpu.levels" name="install" time="0.0" />
    <testcase classname="linux-cpu.levels" name="registration" time="0.0" />
    <testcase classname="linux-cpu.levels" name="instantiation" time="0.0" />
    <testcase classname="linux-cpu.levels" name="static_capture" time="0.0" />
    <testcase classname="linux-cpu.levels" name="validation" time="0.0" />
    <testcase classname="linux-cpu.levels" name="execution" time="0.0" />
  </testsuite>
</testsuites>
