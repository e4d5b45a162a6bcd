<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="comfy-test" tests="8" failures="1" errors="0" skipped="0" time="0.01">
  <testsuite name="faulty on linux-cpu" timestamp="2026-12-31T15:15:16+00:00" tests="8" failures="1" errors="0" skipped="0" time="0.01">
    <properties>
      <property name="verdict" value="failed" />
      <property name="nodes" value="0 of 0 nodes ran" />
      <property name="commit" value="315ad219c4d248d4c75b06a466070c05bc529d67" />
    </properties>
    <testcase classname="linux-cpu.run" name="setup" time="0">
      <failure message="import-failed">error import-failed
faulty can't be imported: KeyError: 'x'
Next: </failure>
    </testcase>
    <testcase classname="linux-cpu.levels" name="syntax" time="0.0" />
    <testcase classname="linux-cpu.levels" name="install" time="0.0" />
    <testcase classname="linux-cpu.levels" name="registration" time="0.0" />
    <testcase classname="linux-cpu.levels" name="instantiation" time="0.0" />
    <testcase classname="linux-cpu.levels" name="static_capture" time="0.0" />
    <testcase classname="linux-cpu.levels" name="validation" time="0.0" />
    <testcase classname="linux-cpu.levels" name="execution" time="0.0" />
  </testsuite>
</testsuites>
