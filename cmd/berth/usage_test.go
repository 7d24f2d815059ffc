package main

import "testing"

func TestACellIsNeverAFormula(t *testing.T) {
	for text, want := range map[string]string{
		"": "", "ann": "ann", "a=b": "a=b", "=1+1": "'=1+1", "+1": "'+1", "-1": "'-1", "@SUM(A1)": "'@SUM(A1)",
		"  =1": "'  =1", "\t=1": `"\t=1"`, "a\r=1": `"a\r=1"`,
	} {
		if got := textCell(text); got != want {
			t.Errorf("%q became %q, want %q", text, got, want)
		}
	}
}
