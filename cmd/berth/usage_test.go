package main

import "testing"

func TestEscapeFormula(t *testing.T) {
	tests := map[string]string{
		"":         "",
		"ann":      "ann",
		"a=b":      "a=b",
		"=1+1":     "'=1+1",
		"+1":       "'+1",
		"-1":       "'-1",
		"@SUM(A1)": "'@SUM(A1)",
		"  =1":     "'  =1",
		"\t=1":     `"\t=1"`,
		"a\r=1":    `"a\r=1"`,
	}
	for text, want := range tests {
		if got := escapeFormula(text); got != want {
			t.Errorf("%q became %q, want %q", text, got, want)
		}
	}
}
