"""For each runner, a project with passing tests, a failing one and, where a test can, one that crashes."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Project:
    files: dict[str, str]
    command: str
    results: dict[str, str]
    """The status of each test, by the end of its name."""
    one: str
    """The runner's id of the test named `last`."""


USUAL = {"first": "passed", "wrong": "failed", "dies": "errored", "last": "passed"}

GOOGLETEST = Project(
    {
        "store_test.cc": """#include <gtest/gtest.h>
#include <cassert>
TEST(Store, first) {}
TEST(Store, wrong) { EXPECT_EQ(2, 3); }
TEST(Store, dies) { int keys = 0; assert(keys > 0); }
TEST(Store, DISABLED_never) {}
class Each : public testing::TestWithParam<int> {};
TEST_P(Each, size) { if (GetParam()) *(volatile int *)0 = 1; }
INSTANTIATE_TEST_SUITE_P(Sizes, Each, testing::Values(1, 0));
TEST(Tail, last) {}
"""
    },
    "./store_test",
    USUAL | {"size/0": "errored", "size/1": "passed"},
    "Tail.last",
)

CTEST = Project(
    {
        "CMakeLists.txt": """cmake_minimum_required(VERSION 3.20)
project(store C)
enable_testing()
add_library(store SHARED store.c)
add_executable(check check.c)
target_link_libraries(check store)
target_compile_definitions(check PRIVATE DATA="${CMAKE_SOURCE_DIR}/store.c")
foreach(name first wrong dies "c++ (last)")
  add_test(NAME ${name} COMMAND check ${name})
endforeach()
""",
        "store.c": "int count(char kind) { return kind == 'd' ? *(volatile int *)0 : kind == 'w'; }\n",
        "check.c": """#include <stdio.h>
int count(char);
int main(int argc, char **argv) { return !fopen(DATA, "r") || count(argv[1][0]); }
""",
    },
    "ctest --test-dir build",
    {"first": "passed", "wrong": "red", "dies": "red", "(last)": "passed"},
    "c++ (last)",
)

CARGO = Project(
    {
        "Cargo.toml": '[package]\nname = "store"\nversion = "0.1.0"\nedition = "2021"\n',
        "src/lib.rs": """/// ```
/// assert_eq!(store::documented(), 2);
/// ```
pub fn documented() -> i32 { 2 }
#[test] fn a_first() {}
#[test] fn b_wrong() { assert_eq!(documented(), 3); }
#[test] fn c_dies() { std::process::abort(); }
#[test] fn d_last() {}
""",
    },
    "cargo test --offline",
    USUAL | {"documented": "passed"},
    "d_last",
)

GO = Project(
    {
        "go.mod": "module example.com/store\n\ngo 1.21\n",
        "store_test.go": """package store
import "testing"
func Test_first(t *testing.T) {}
func Test_wrong(t *testing.T) { t.Fatal("2 != 3") }
func Test_dies(t *testing.T) { var keys map[int]int; keys[0] = 1 }
func Test_last(t *testing.T) {}
""",
    },
    "go test -vet=off ./...",
    USUAL | {"dies": "red"},
    "Test_last",
)

PYTEST = Project(
    {
        "test_store.py": """import os
def test_first(): pass
def test_wrong(): assert 2 == 3
def test_dies(): os.abort()
class TestTail:
    def test_last(self): pass
"""
    },
    "PYTHONPATH=src pytest -p no:cacheprovider -p no:hypothesispytest -p no:xdist -p no:anyio",
    USUAL,
    "test_store.py::TestTail::test_last",
)


def javascript(command, imports, dies="process.kill(process.pid, 'SIGKILL')"):
    bodies = {
        "first": "describe('store', () => { test('first', () => {}); });",
        "wrong": "test('wrong', () => { throw new Error('2 != 3'); });",
        "dies": f"test('dies', () => {{ {dies} }});",
        "t": "test('last', () => {});",  # its file's name is the end of another's
    }
    files = {f"{name}.test.js": f"{imports}\n{body}\n" for name, body in bodies.items()}
    results = {"first": "passed", "wrong": "failed", "[file failed]": "errored", "last": "passed"}
    return Project({**files, "package.json": "{}"}, command, results, "t.test.js")


NODE = javascript("node --test", "const { describe, test } = require('node:test');")
JEST = javascript("jest --runInBand", "")
VITEST = javascript("vitest --globals", "")


def java(files, command):
    bodies = {
        "AFirst": "first() {}",
        "BWrong": "wrong() { org.junit.jupiter.api.Assertions.assertEquals(2, 3); }",
        "CDies": "dies() { Runtime.getRuntime().halt(134); }",
        "DLast": "last() {}",
    }
    for name, body in bodies.items():
        source = f"package store;\npublic class {name}Test {{ @org.junit.jupiter.api.Test void {body} }}\n"
        files[f"src/test/java/store/{name}Test.java"] = source
    files["src/test/java/store/TestData.java"] = "package store;\nclass TestData {}\n"
    results = {
        "first": "passed",
        "wrong": "failed",
        "last": "passed",
        "[class failed]" if "mvn" in command else "dies": "errored",
    }
    return Project(files, command, results, "store.DLastTest")


MAVEN = java(
    {
        "pom.xml": """<project><modelVersion>4.0.0</modelVersion>
<groupId>example</groupId><artifactId>store</artifactId><version>1</version>
<properties><maven.compiler.release>17</maven.compiler.release></properties>
<dependencies><dependency><groupId>org.junit.jupiter</groupId><artifactId>junit-jupiter</artifactId>
<version>5.11.4</version><scope>test</scope></dependency></dependencies>
<build><plugins>
<plugin><artifactId>maven-resources-plugin</artifactId><version>3.3.1</version></plugin>
<plugin><artifactId>maven-compiler-plugin</artifactId><version>3.13.0</version></plugin>
<plugin><artifactId>maven-surefire-plugin</artifactId><version>3.5.4</version></plugin>
</plugins></build></project>"""
    },
    "mvn test",
)

GRADLE = java(
    {
        "settings.gradle": "",
        "build.gradle": """plugins { id 'java' }
repositories { mavenLocal(); mavenCentral() }
dependencies {
    testImplementation 'org.junit.jupiter:junit-jupiter:5.11.4'
    testRuntimeOnly 'org.junit.platform:junit-platform-launcher:1.11.4'
}
test { useJUnitPlatform() }
""",
    },
    "gradle test",
)

PG_REGRESS = Project(
    {
        "schedule": "test: test_setup\ntest: first wrong\ntest: last\n",
        "sql/test_setup.sql": "CREATE TABLE keys (id int);\n",
        "expected/test_setup.out": "CREATE TABLE keys (id int);\n",
        "sql/first.sql": "DELETE FROM keys;\n",
        "expected/first.out": "DELETE FROM keys;\n",
        "sql/wrong.sql": "DROP TABLE gone;\n",
        "expected/wrong.out": "DROP TABLE gone;\nERROR:  permission denied\n",
        "sql/last.sql": "DELETE FROM keys;\n",
        "expected/last.out": "DELETE FROM keys;\n",
    },
    "pg_regress --inputdir . --schedule=schedule",
    {"test_setup": "passed", "first": "passed", "wrong": "failed", "last": "passed"},
    "last",
)
